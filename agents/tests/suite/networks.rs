//! The vector kernels against plain loops, and PPO's two kinds of network against each other.

use odegym_envs::random::Stream;
use odegym_nn::{Activations, Adam, Backend, Device, Mlp, Shape};
use odegym_symbolic::simd::{Instructions, Real};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;

fn random(count: usize, seed: u64) -> Vec<f64> {
    let mut generator = Stream::Agent.generator(&[seed]);
    (0..count).map(|_| generator.random_range(-0.5..0.5)).collect()
}

fn cast<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::of(value)).collect()
}

/// The sum over members of the outputs times `cotangents`, in plain loops.
fn plain(shape: &Shape, weights: &[f64], inputs: &[f64], cotangents: &[f64]) -> f64 {
    let batch = inputs.len() / shape.inputs();
    let of_member = |member: usize| {
        let (mut values, mut weights): (Vec<f64>, _) =
            (inputs[member..].iter().step_by(batch).copied().collect(), weights);
        for (inputs, outputs) in shape.layers() {
            let own = weights.split_off(..(inputs + 1) * outputs).unwrap();
            let sum = |output: usize| {
                own[inputs * outputs + output]
                    + (0..inputs).map(|input| values[input] * own[input * outputs + output]).sum::<f64>()
            };
            values =
                (0..outputs).map(|output| if weights.is_empty() { sum(output) } else { sum(output).tanh() }).collect();
        }
        values.iter().enumerate().map(|(output, value)| value * cotangents[output * batch + member]).sum::<f64>()
    };
    (0..batch).map(of_member).sum()
}

/// The same sum from the kernels, and its slope along a direction in the weights and the inputs.
fn vectorised<T: Real>(
    shape: &Shape,
    instructions: Instructions,
    [weights, inputs, cotangents, direction]: [&[f64]; 4],
) -> [f64; 2] {
    let (mut network, mut pass) =
        (Mlp::<T>::with_instructions(shape, &cast(weights), instructions), Activations::default());
    pass.inputs = cast(inputs);
    network.forward(&mut pass);
    let mut of_inputs = cast(inputs);
    network.backward(&pass, &cast(cotangents), Some(&mut of_inputs), true);
    let gradient = network.gradient().collect();
    let dot = |ours: &[T], other: &[f64]| ours.iter().zip(other).map(|(ours, other)| ours.double() * other).sum();
    [dot(&pass.outputs, cotangents), dot(&[gradient, of_inputs].concat(), direction)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_shape_and_batch_matches_plain_loops(widths in prop::collection::vec(prop_oneof![9 => 1..70_usize, 1 => 253..257_usize], 2..5), batch in prop_oneof![1..10_usize, 90..210_usize]) {
        let shape = Shape(widths);
        let (weights, inputs, cotangents) = (random(shape.weight_count(), 1), random(shape.inputs() * batch, 2), random(shape.outputs() * batch, 3));
        let direction = random(weights.len() + inputs.len(), 4);
        let along = |step: f64| {
            let moved: Vec<f64> = weights.iter().chain(&inputs).zip(&direction).map(|(value, direction)| value + step * direction).collect();
            plain(&shape, &moved[..weights.len()], &moved[weights.len()..], &cotangents)
        };
        let (sum, slope) = (along(0.0), (along(1e-6) - along(-1e-6)) / 2e-6);
        for instructions in Instructions::available() {
            let given = [&weights[..], &inputs, &cotangents, &direction];
            let (double, single) = (vectorised::<f64>(&shape, instructions, given), vectorised::<f32>(&shape, instructions, given));
            prop_assert!((double[0] - sum).abs() < 1e-11 && (double[1] - slope).abs() < 1e-6 * (1.0 + slope.abs()), "{}", instructions.name);
            prop_assert!((single[0] - sum).abs() < 1e-4 && (single[1] - slope).abs() < 1e-3 * (1.0 + slope.abs()), "{}", instructions.name);
        }
    }
}

#[test]
fn adam_takes_the_textbook_steps() {
    let (mut adam, mut weight) = (Adam::new(1, 0.5), [1.0]);
    let (mut expected, mut mean, mut square) = (1.0, 0.0, 0.0);
    for (step, slope) in (1..).zip([0.3, -2.0, 1e-9, 0.7]) {
        adam.step(&mut weight, &[slope / 4.0], 4.0, 0.1);
        (mean, square) = (0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope * slope);
        expected -= 0.1
            * (0.5 * expected
                + mean / (1.0 - 0.9_f64.powi(step)) / ((square / (1.0 - 0.999_f64.powi(step))).sqrt() + 1e-8));
        assert!((weight[0] - expected).abs() < 1e-14);
    }
}

#[test]
fn a_gradient_that_is_not_finite_is_refused() {
    for backend in [Backend::Fused, Backend::DEFAULT] {
        let shape = Shape(vec![1, 4, 1]);
        let weights = cast(&random(shape.weight_count(), 1));
        let mut network = backend.network(&shape, &weights, Device::Cpu);
        for (slope, accepted) in [(f32::NAN, false), (1.0, true)] {
            network.forward(&[0.5]);
            network.backward(&[slope]);
            assert_eq!(network.step(0.1, 1.0), accepted);
            assert_eq!(network.weights() != weights, accepted);
        }
        assert!(network.weights().iter().all(|weight| weight.is_finite()));
    }
}

#[cfg(feature = "libtorch")]
mod with_libtorch {
    use odegym_agents::ppo::loss::{Surrogate, value_gradient};
    use tch::{Kind, Tensor};

    use super::*;

    const SAMPLES: usize = 50;

    fn assert_close(ours: &[f32], theirs: &[f32]) {
        let largest = theirs.iter().fold(0.0_f32, |largest, value| largest.max(value.abs()));
        assert!(largest > 0.0 && ours.len() == theirs.len());
        ours.iter()
            .zip(theirs)
            .for_each(|(ours, theirs)| assert!((ours - theirs).abs() < 2e-5 * largest, "{ours} and {theirs}"));
    }

    /// The gradient of `loss` of the network's outputs, by autograd.
    fn autograd(shape: &Shape, weights: &[f32], inputs: &[f32], loss: impl Fn(Tensor) -> Tensor) -> Vec<f32> {
        let flat = Tensor::from_slice(weights).set_requires_grad(true);
        let (mut values, mut first) = (by_sample(inputs), 0);
        for (inputs, outputs) in shape.layers().map(|(inputs, outputs)| (inputs as i64, outputs as i64)) {
            let layer = flat.narrow(0, first, (inputs + 1) * outputs).view([-1, outputs]);
            values =
                if first == 0 { values } else { values.tanh() }.matmul(&layer.narrow(0, 0, inputs)) + layer.get(inputs);
            first += (inputs + 1) * outputs;
        }
        loss(values).backward();
        Vec::try_from(flat.grad()).unwrap()
    }

    fn by_sample(rows: &[f32]) -> Tensor {
        Tensor::from_slice(rows).view([-1, SAMPLES as i64]).tr()
    }

    #[test]
    fn the_losses_gradients_match_autograd() {
        let (actor, critic) = (Shape(vec![3, 20, 9, 2]), Shape(vec![3, 20, 1]));
        let [inputs, actions, old_means, advantages] =
            [(3, 1), (2, 2), (2, 3), (1, 4)].map(|(rows, seed)| cast::<f32>(&random(rows * SAMPLES, seed)));
        let [actor_weights, critic_weights] =
            [&actor, &critic].map(|shape| cast::<f32>(&random(shape.weight_count(), 5)));
        let of_actor = autograd(&actor, &actor_weights, &inputs, |means| {
            let log_density = |means: Tensor| {
                ((by_sample(&actions) - means) / 0.7).square().sum_dim_intlist(1, true, Kind::Float) * -0.5
            };
            let (ratio, advantages) =
                ((log_density(means) - log_density(by_sample(&old_means))).exp(), by_sample(&advantages));
            let clipped = ratio.clamp(0.8, 1.2).ne_tensor(&ratio).sum(Kind::Float).double_value(&[]);
            assert!((5.0..=45.0).contains(&clipped), "both cases should be tested, and {clipped} are clipped");
            -(&ratio * &advantages).minimum(&(ratio.clamp(0.8, 1.2) * &advantages)).mean(Kind::Float)
        });
        let of_critic = autograd(&critic, &critic_weights, &inputs, |values| {
            (values - by_sample(&advantages)).square().mean(Kind::Float) * 0.5
        });

        for backend in [Backend::Fused, Backend::Libtorch] {
            let (mut network, mut slopes) =
                (backend.network(&actor, &actor_weights, Device::Cpu), vec![0.0; 2 * SAMPLES]);
            Surrogate { actions: &actions, old_means: &old_means, advantages: &advantages, noise: 0.7, clip: 0.2 }
                .gradient(network.forward(&inputs), &mut slopes);
            network.backward(&slopes);
            assert_close(&network.gradient(), &of_actor);
            let mut network = backend.network(&critic, &critic_weights, Device::Cpu);
            value_gradient(network.forward(&inputs), &advantages, &mut slopes);
            network.backward(&slopes[..SAMPLES]);
            assert_close(&network.gradient(), &of_critic);
        }
    }

    #[test]
    fn both_kinds_take_the_same_steps() {
        let shape = Shape(vec![3, 33, 16, 2]);
        let [fused, libtorch] = [Backend::Fused, Backend::Libtorch].map(|backend| {
            let mut network = backend.network(&shape, &cast(&random(shape.weight_count(), 1)), Device::Cpu);
            for step in 0..10 {
                network.forward(&cast(&random(3 * SAMPLES, step)));
                network.backward(&cast(&random(2 * SAMPLES, step + 100)));
                assert!(network.step(1e-2, if step % 2 == 0 { 0.1 } else { 100.0 }));
            }
            network.weights()
        });
        assert_close(&fused, &libtorch);
    }
}

#[test]
fn single_precision_tanh_is_within_a_few_roundings() {
    let inputs: Vec<f32> =
        (-12_000..12_000_i16).map(|step| f32::from(step) * 1e-3).chain([1e-30, 1e30, f32::NAN]).collect();
    for instructions in Instructions::available() {
        let mut pass = Activations::default();
        pass.inputs.clone_from(&inputs);
        Mlp::with_instructions(&Shape(vec![1, 1, 1]), &[1.0, 0.0, 1.0, 0.0], instructions).forward(&mut pass);
        for (input, ours) in inputs.iter().zip(pass.outputs) {
            assert!(
                (ours - input.tanh()).abs() <= 5e-7 * input.tanh().abs() || (input.is_nan() && ours.is_nan()),
                "{input}: {ours}"
            );
        }
    }
}
