use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::{Int32Type, Int64Type};
use rand::prelude::*;

use super::*;
use crate::device::tuning::{BFS_PIECE, BFS_WARP_DEGREE, WARP};
use crate::testing::{self, lengths_around};

const STRATEGIES: [Strategy; 5] = {
    use Strategy::*;
    [SCAN_FREE, SINGLE_SCAN, DOUBLE_SCAN, REUSE, ADAPTIVE]
};

type Edges = Vec<(i64, i64)>;
/// Each vertex's depth and parent.
type Labels = BTreeMap<i64, (i32, Option<i64>)>;

fn with_a_queue(edges: &Edges, search: &Search) -> Labels {
    let mut lists: HashMap<_, Vec<_>> = HashMap::new();
    for &(source, target) in edges {
        if search.direction != Direction::In {
            lists.entry(source).or_default().push(target);
        }
        if search.direction != Direction::Out {
            lists.entry(target).or_default().push(source);
        }
    }
    let starts = search.starts.as_primitive::<Int64Type>().values();
    let mut labels: Labels = starts.iter().map(|start| (*start, (0, None))).collect();
    let mut queue: VecDeque<_> = labels.keys().copied().collect();
    while let Some(vertex) = queue.pop_front() {
        let offer = (labels[&vertex].0 + 1, Some(vertex));
        for &next in lists.get(&vertex).into_iter().flatten() {
            let label = labels.entry(next).or_insert_with(|| {
                queue.push_back(next);
                offer
            });
            *label = offer.min(*label);
        }
    }
    labels.retain(|_, (depth, _)| *depth as usize <= search.max_depth);
    labels
}

fn ids(ids: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(ids))
}

fn from(starts: &[i64], direction: Direction) -> Search {
    Search { starts: ids(starts.iter().copied()), direction, max_depth: usize::MAX }
}

fn check_one(edges: &Edges, search: &Search, strategy: Strategy) -> Report {
    let stream = testing::stream();
    let ends = [ids(edges.iter().map(|edge| edge.0)), ids(edges.iter().map(|edge| edge.1))];
    let columns = ends.iter().flat_map(|ids| upload_column(&stream, ids).unwrap().columns);
    let table = Table { rows: edges.len(), columns: columns.collect() };
    let (result, report) = search.run(&stream, &table, strategy).unwrap();
    let result = result.into_table(&stream).unwrap();
    let (_, columns) = result.read(&stream, 0..result.rows).unwrap();

    let [vertices, parents] = [0, 2].map(|index| columns[index].as_primitive::<Int64Type>());
    let depths = columns[1].as_primitive::<Int32Type>().values().iter().copied();
    let found = vertices.values().iter().copied().zip(depths.zip(parents));
    assert!(
        found.eq(with_a_queue(edges, search)),
        "{} edges, {search:?}, {strategy:?}",
        edges.len()
    );
    report
}

/// Returns the report of the adaptive search.
fn check(edges: &Edges, search: &Search) -> Report {
    let [scan_free, single_scan, double_scan, reuse, adaptive] =
        STRATEGIES.map(|strategy| check_one(edges, search, strategy));
    let levels = adaptive.levels.iter().sum();
    assert_eq!(scan_free.levels, [levels, 0, 0, 0]);
    assert_eq!(single_scan.levels, [0, levels, 0, 0]);
    assert_eq!(double_scan.levels, [0, 0, levels, 0]);
    assert_eq!(reuse.levels, [0, 0, levels.div_ceil(2), levels / 2]);
    adaptive
}

/// The same graph with sparse ids of either sign in a random order, but for vertex 0.
fn scrambled(edges: impl IntoIterator<Item = (i64, i64)>, random: &mut StdRng) -> Edges {
    let mut names = HashMap::from([(0, 0)]);
    let mut name = |id| *names.entry(id).or_insert_with(|| i64::from(random.random::<i32>()));
    let mut edges: Edges = edges.into_iter().map(|(from, to)| (name(from), name(to))).collect();
    edges.shuffle(random);
    edges
}

fn kronecker(scale: u32, edges: usize, random: &mut StdRng) -> Edges {
    let mut quadrant = || match random.random_range(0..100) {
        0..57 => (0, 0),
        57..76 => (0, 1),
        76..95 => (1, 0),
        _ => (1, 1),
    };
    let descend = |(from, to), (down, right)| (2 * from + down, 2 * to + right);
    (0..edges).map(|_| (0..scale).map(|_| quadrant()).fold((0, 0), descend)).collect()
}

#[test]
fn paths_are_followed_to_any_depth() {
    let path = (0..70).map(|id| (id, id + 1));
    let edges = scrambled(path.clone(), &mut StdRng::seed_from_u64(1));
    assert_eq!(check(&edges, &from(&[0], Direction::Out)).levels, [70, 0, 0, 0]);
    check(&edges, &from(&[0], Direction::In));
    for max_depth in [0, 1, 2, 9] {
        check(&path.clone().collect(), &Search { max_depth, ..from(&[31], Direction::Both) });
    }
}

#[test]
fn stars_meet_threads_warps_and_blocks() {
    let degrees = lengths_around(&[WARP, BFS_WARP_DEGREE, BFS_PIECE]);
    let rays = |(hub, degree): (i64, usize)| {
        (0..degree as i64).map(move |ray| (hub, 100 + hub * 20 + ray)).chain([(0, hub)])
    };
    let edges = scrambled((1..).zip(degrees).flat_map(rays), &mut StdRng::seed_from_u64(2));
    check(&edges, &from(&[0], Direction::Out));
    // A hub finds its one reached neighbour at the far end of its list.
    let rays = (0..3000).map(|ray| (ray, -1)).collect();
    check(&rays, &from(&[2999], Direction::Both));
}

#[test]
fn grids_have_many_ties_for_the_parent() {
    const WIDTH: i64 = 30;
    let steps = |id| [(id, id + WIDTH), (id, id + i64::from(id % WIDTH < WIDTH - 1))];
    let edges = scrambled((0..WIDTH * 25).flat_map(steps), &mut StdRng::seed_from_u64(3));
    check(&edges, &from(&[0], Direction::Both));
}

#[test]
fn kronecker_graphs_take_every_strategy() {
    let mut random = StdRng::seed_from_u64(4);
    let mut edges = kronecker(11, 12_000, &mut random);
    edges.extend((5000..5006).map(|id| (id, id + 1)).chain([(5006, 255), (127, 5000)]));
    let mut taken = [0; 4];
    for (start, direction) in [(0, Direction::Out), (5002, Direction::In), (5002, Direction::Both)]
    {
        let report = check(&edges, &from(&[start], direction));
        taken.iter_mut().zip(report.levels).for_each(|(sum, levels)| *sum += levels);
    }
    assert!(taken.iter().all(|levels| *levels > 0), "{taken:?}");
}

#[test]
fn small_graphs_in_pieces_from_several_starts() {
    let mut random = StdRng::seed_from_u64(5);
    for round in 0..25 {
        let vertices = random.random_range(1..200);
        let mut draw =
            |count| (0..count).map(|_| random.random_range(0..vertices)).collect::<Vec<_>>();
        let edges = draw(1 + round * 8).into_iter().zip(draw(1 + round * 8)).collect();
        let direction = [Direction::Out, Direction::In, Direction::Both][round % 3];
        let max_depth = [usize::MAX, 2][round % 2];
        let search = Search { max_depth, ..from(&draw(1 + round * round / 9), direction) };
        check_one(&edges, &search, STRATEGIES[round % 5]);
    }
}

/// A warp labels vertices 1 to 31 before it comes to their successors, which it has drawn too.
#[test]
fn bottom_up_labels_vertices_early() {
    let edges = (1..32).flat_map(|id| [(0, id), (id, id + 32), (id + 32, id + 64)]).collect();
    for strategy in [Strategy::DOUBLE_SCAN, Strategy::REUSE] {
        let search = from(&[0], Direction::Out);
        assert!(check_one(&edges, &search, strategy).early_labels > 0);
        let shallow = Search { max_depth: 1, ..search };
        assert_eq!(check_one(&edges, &shallow, strategy).early_labels, 0);
    }
}
