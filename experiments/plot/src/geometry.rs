//! Clipping and thinning of paths on the page.

pub(super) type Point = (f64, f64);

/// Far less than a printer's dot.
const INVISIBLE: f64 = 0.03;

/// The largest of some lengths, or zero.
pub(super) fn largest(lengths: impl IntoIterator<Item = f64>) -> f64 {
    lengths.into_iter().fold(0.0, f64::max)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rect {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub fn right(&self) -> f64 {
        self.left + self.width
    }

    pub fn bottom(&self) -> f64 {
        self.top + self.height
    }

    /// The point at these fractions of the way from the bottom left corner to the top right.
    pub fn at(&self, across: f64, up: f64) -> Point {
        (self.left + across * self.width, self.bottom() - up * self.height)
    }

    pub fn corners(&self) -> Vec<Point> {
        vec![self.at(0.0, 0.0), self.at(1.0, 0.0), self.at(1.0, 1.0), self.at(0.0, 1.0)]
    }

    /// How far a point is inside each of the four sides. The slack keeps a line that runs along a side.
    fn insets(&self, (x, y): Point) -> [f64; 4] {
        [x - self.left, self.right() - x, y - self.top, self.bottom() - y].map(|inset| inset + INVISIBLE)
    }

    pub fn contains(&self, point: Point) -> bool {
        self.insets(point).iter().all(|&inset| inset >= 0.0)
    }

    /// The pieces of a path that lie inside.
    pub fn clip_path(&self, path: &[Point]) -> Vec<Vec<Point>> {
        let mut pieces = vec![path.to_vec()];
        for side in 0..4 {
            let mut retained = vec![Vec::new()];
            for piece in &pieces {
                self.walk_inside(side, piece, |point, starts_piece| {
                    if starts_piece {
                        retained.push(Vec::new());
                    }
                    let last = retained.len() - 1;
                    retained[last].push(point);
                });
            }
            pieces = retained;
        }
        pieces.retain(|piece| piece.len() > 1);
        pieces
    }

    /// The part of a polygon that lies inside (Sutherland and Hodgman's method).
    pub fn clip_polygon(&self, mut polygon: Vec<Point>) -> Vec<Point> {
        for side in 0..4 {
            polygon.extend(polygon.first().copied());
            let mut retained = Vec::new();
            self.walk_inside(side, &polygon, |point, _| retained.push(point));
            polygon = retained;
        }
        polygon
    }

    /// Visits a path's points that are inside one side, and its crossings, saying which of them begin a stretch inside.
    fn walk_inside(&self, side: usize, path: &[Point], mut visit: impl FnMut(Point, bool)) {
        let mut previous: Option<(Point, f64)> = None;
        for &point in path {
            let inset = self.insets(point)[side];
            if let Some((from, from_inset)) = previous
                && (from_inset >= 0.0) != (inset >= 0.0)
            {
                let fraction = from_inset / (from_inset - inset);
                visit((from.0 + fraction * (point.0 - from.0), from.1 + fraction * (point.1 - from.1)), inset >= 0.0);
            }
            if inset >= 0.0 {
                visit(point, previous.is_none());
            }
            previous = Some((point, inset));
        }
    }
}

/// Drops the points that make no visible difference (Douglas and Peucker's method), which keeps files small.
pub(super) fn simplify(path: &[Point]) -> Vec<Point> {
    // The method is quadratic at worst, so it is given a bounded stretch at a time.
    const STRETCH: usize = 256;
    let mut retained = Vec::from_iter(path.first().copied());
    for start in (0..path.len().saturating_sub(1)).step_by(STRETCH) {
        keep_corners(&path[start..path.len().min(start + STRETCH + 1)], &mut retained);
    }
    retained
}

fn keep_corners(path: &[Point], retained: &mut Vec<Point>) {
    let last = path.len() - 1;
    let distances = (1..last).map(|index| (index, squared_distance(path[index], path[0], path[last])));
    match distances.max_by(|a, b| a.1.total_cmp(&b.1)) {
        Some((corner, squared)) if squared > INVISIBLE * INVISIBLE => {
            keep_corners(&path[..=corner], retained);
            keep_corners(&path[corner..], retained);
        }
        _ => retained.push(path[last]),
    }
}

/// From a point to a segment.
fn squared_distance(point: Point, start: Point, end: Point) -> f64 {
    let (x, y) = (point.0 - start.0, point.1 - start.1);
    let (dx, dy) = (end.0 - start.0, end.1 - start.1);
    let along = ((x * dx + y * dy) / (dx * dx + dy * dy).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
    (x - along * dx).powi(2) + (y - along * dy).powi(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_leaves_and_returns_is_cut_at_the_frame() {
        let frame = Rect { left: 0.0, top: 0.0, width: 10.0, height: 10.0 };
        let pieces = frame.clip_path(&[(0.0, 0.0), (4.0, 20.0), (8.0, 0.0)]);
        let rounded = |piece: &Vec<Point>| piece.iter().map(|&(x, y)| (x.round(), y.round())).collect::<Vec<_>>();
        assert_eq!(
            pieces.iter().map(rounded).collect::<Vec<_>>(),
            [[(0.0, 0.0), (2.0, 10.0)], [(6.0, 10.0), (8.0, 0.0)]]
        );
    }

    #[test]
    fn simplifying_keeps_a_spike() {
        let path: Vec<Point> = (0..100).map(|i| (f64::from(i), if i == 50 { 1.0 } else { 0.0 })).collect();
        assert_eq!(simplify(&path), [(0.0, 0.0), (49.0, 0.0), (50.0, 1.0), (51.0, 0.0), (99.0, 0.0)]);
    }
}
