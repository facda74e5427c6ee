//! Where the nodes of a tree go: the root in the middle, and a ring for each depth.
//!
//! A parent comes before its children, so a pass forwards or backwards replaces recursion.

use std::{f64::consts::TAU, iter};

use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::TreeVertex;

/// The most nodes that are drawn.
const LIMIT: usize = 3000;
/// How far from the middle a node may be.
pub const RADIUS: f64 = 340.0;
/// The share of the way to the next ring over which crowded leaves spread out.
const SPREAD: f64 = 0.55;

#[derive(Debug)]
pub struct TreeLayout {
    /// The distance from one ring to the next.
    pub ring: f64,
    /// The depth of the outermost ring.
    pub depth: usize,
    /// The radius of a node's mark.
    pub mark: f64,
    /// The point of each vertex.
    pub points: Vec<(f64, f64)>,
}

/// How many edges there are between each vertex and the root.
pub fn depths(vertices: &[TreeVertex]) -> Vec<usize> {
    let mut depths = Vec::with_capacity(vertices.len());
    for vertex in vertices {
        depths.push(vertex.parent.map_or(0, |parent| depths[parent] + 1));
    }
    depths
}

/// The tree itself if it is small enough to draw, or else random nodes with their paths to the
/// root. The first levels alone would show almost no subscribers.
pub fn sample(vertices: &[TreeVertex]) -> Vec<TreeVertex> {
    let mut order: Vec<_> = (0..vertices.len()).collect();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    let mut sample = Vec::new();
    let mut moved_to: Vec<Option<usize>> = vec![None; vertices.len()];
    for pick in order {
        let way = iter::successors(Some(pick), |index| vertices[*index].parent);
        let missing: Vec<_> = way.take_while(|index| moved_to[*index].is_none()).collect();
        for index in missing.into_iter().rev() {
            if sample.len() == LIMIT {
                return sample;
            }
            moved_to[index] = Some(sample.len());
            let parent = vertices[index].parent.and_then(|parent| moved_to[parent]);
            sample.push(TreeVertex { parent, ..vertices[index] });
        }
    }
    sample
}

impl TreeLayout {
    /// Gives every leaf an equal angle, and puts a parent in the middle of its leaves.
    pub fn of(vertices: &[TreeVertex]) -> Self {
        let depths = depths(vertices);
        let depth = depths.iter().copied().max().unwrap_or(0);
        let ring = RADIUS / (depth as f64 + SPREAD).max(2.0);
        let mark = (110.0 / (vertices.len() as f64).sqrt()).clamp(2.0, 8.0);
        let pitch = 2.4 * mark;
        let most_rows = 1 + (SPREAD * ring / pitch) as usize;

        let mut leaves = vec![0usize; vertices.len()];
        let mut is_leaf = vec![false; vertices.len()];
        for (index, vertex) in vertices.iter().enumerate().rev() {
            is_leaf[index] = leaves[index] == 0;
            leaves[index] = leaves[index].max(1);
            if let Some(parent) = vertex.parent {
                leaves[parent] += leaves[index];
            }
        }

        let wedge = TAU / leaves[0] as f64;
        let mut next_free = vec![0; vertices.len()];
        let mut points = Vec::with_capacity(vertices.len());
        for (index, vertex) in vertices.iter().enumerate() {
            let Some(parent) = vertex.parent else {
                points.push((0.0, 0.0));
                continue;
            };
            let first = next_free[parent];
            next_free[parent] += leaves[index];
            next_free[index] = first;
            let mut radius = depths[index] as f64 * ring;
            if is_leaf[index] {
                let rows = ((pitch / (wedge * radius)).ceil() as usize).clamp(1, most_rows);
                radius += (first % rows) as f64 * pitch;
            }
            let (sin, cos) = ((first as f64 + leaves[index] as f64 / 2.0) * wedge).sin_cos();
            points.push((radius * sin, -radius * cos));
        }
        Self { ring, depth, mark, points }
    }
}
