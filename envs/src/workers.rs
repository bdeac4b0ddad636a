//! Spreading independent blocks of work over the threads of the current rayon pool.

use rayon::prelude::*;

/// One copy of some working state for each thread in use. A single block never leaves the calling thread.
#[derive(Clone)]
pub struct Workers<T> {
    /// Never worked with, so that a new copy starts with no counts.
    fresh: T,
    copies: Vec<T>,
}

impl<T: Clone + Send> Workers<T> {
    /// Workers that are copies of `state`.
    pub fn new(state: T) -> Self {
        Self { fresh: state, copies: Vec::new() }
    }

    /// The state as it was given.
    pub fn original(&self) -> &T {
        &self.fresh
    }

    /// The sum of a count over all the copies.
    pub fn total<N: Default + std::ops::Add<Output = N>>(&self, count: impl Fn(&T) -> N) -> N {
        self.copies.iter().fold(N::default(), |sum, copy| sum + count(copy))
    }

    /// Works on every block, giving each thread at least `fewest`. Returns the error of the first block that fails.
    ///
    /// Every block is tried even so, because counts must not depend on the number of threads.
    pub fn for_each<Block: Send, Error: Send>(
        &mut self,
        blocks: &mut [Block],
        fewest: usize,
        work: impl Fn(&mut T, &mut Block) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        let threads = match blocks.len() / fewest {
            0 | 1 => 1,
            most => most.min(rayon::current_num_threads()),
        };
        if self.copies.len() < threads {
            self.copies.resize(threads, self.fresh.clone());
        }
        let in_turn = |(state, blocks): (&mut T, &mut [Block])| {
            blocks.iter_mut().map(|block| work(state, block)).reduce(Result::and).unwrap_or(Ok(()))
        };
        if threads == 1 {
            return in_turn((&mut self.copies[0], blocks));
        }
        let chunks = blocks.par_chunks_mut(blocks.len().div_ceil(threads));
        self.copies.par_iter_mut().zip(chunks).map(in_turn).reduce(|| Ok(()), Result::and)
    }
}
