// Breadth-first search with each strategy, checked against a queue on the CPU. The launch is that
// of src/device/kernels/bfs.rs, and a time includes clearing the labels and finding the parents.
//
//   bfs [SCALE [levels]]   `levels` times each level of the adaptive search, and checks nothing
#include <future>
#include <random>

#include "../../kernels/bfs.cu"
#include "graphs.cuh"

using namespace bfs;

constexpr u32 STARTS = 16, EDGE_FACTOR = 16, GRID_SIDE = 2000, ANY_DEPTH = ~0u;
constexpr const char* NAMES[] = {"scan-free", "single scan", "double scan", "reuse", "adaptive"};

struct Searcher {
  const Graph& graph;
  const u32 vertices = graph.vertices, edges = graph.neighbours.length;
  const u32 piece_room = edges / BFS_WARP_DEGREE + edges / BFS_PIECE;
  const u32 blocks = multiprocessors();
  const Array<Label> labels{vertices};
  const Array<u32> queues{2 * vertices}, unreached{vertices}, reached{vertices / 32 + 1};
  const Array<u32> block_counts{blocks}, arrivals{1};
  const Array<Piece> pieces{2 * piece_room};
  const Array<Level> levels{3};
  const Array<Report> report{1};

  static u32 multiprocessors() {
    int count;
    CHECK(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
    return count;
  }

  float time(u32 start, Strategy strategy, u32 max_depth = ANY_DEPTH) const {
    const Array<u32> starts(std::vector{start});
    const Lists lists{graph.offsets.data, graph.neighbours.data};
    Search search{lists,          lists,         starts.data,
                  labels.data,    queues.data,   pieces.data,
                  unreached.data, reached.data,  block_counts.data,
                  levels.data,    arrivals.data, report.data,
                  vertices,       edges,         1,
                  piece_room,     max_depth,     strategy};
    void* arguments[] = {&search};
    return median_time([&] {
      CHECK(cudaMemsetAsync(labels.data, 0xff, vertices * sizeof(Label)));
      levels.clear();
      arrivals.clear();
      report.clear();
      CHECK(cudaLaunchCooperativeKernel(search_graph, blocks, BFS_THREADS, arguments));
    });
  }
};

struct Answer {
  std::vector<Label> labels;
  double edges = 0;  // As Graph500 counts them: the input's edges within the start's component.
};

Answer search_on_cpu(const std::vector<u32>& offsets, const std::vector<u32>& neighbours,
                     u32 start) {
  Answer answer{std::vector(offsets.size() - 1, UNREACHED)};
  std::vector<bool> seen(answer.labels.size());
  std::vector<u32> frontier{start}, next;
  seen[start] = true;
  answer.labels[start] = NO_VERTEX;
  for (u64 depth = 1; !frontier.empty(); depth++, frontier = std::move(next), next = {}) {
    std::sort(frontier.begin(), frontier.end());
    for (const u32 vertex : frontier) {
      answer.edges += (offsets[vertex + 1] - offsets[vertex]) / 2.0;
      for (u32 edge = offsets[vertex]; edge < offsets[vertex + 1]; edge++) {
        const u32 target = neighbours[edge];
        if (seen[target]) continue;
        seen[target] = true;
        answer.labels[target] = depth << 32 | vertex;
        next.push_back(target);
      }
    }
  }
  return answer;
}

void race(const char* name, const Graph& graph, const std::vector<u32>& starts) {
  const std::vector<u32> offsets = to_host(graph.offsets), neighbours = to_host(graph.neighbours);
  std::vector<std::shared_future<Answer>> answers;
  for (const u32 start : starts) {
    answers.push_back(std::async(std::launch::async, search_on_cpu, std::cref(offsets),
                                 std::cref(neighbours), start));
  }
  for (const auto& answer : answers) answer.wait();

  const Searcher searcher{graph};
  for (const Strategy strategy : {ADAPTIVE, SCAN_FREE, SINGLE_SCAN, DOUBLE_SCAN, REUSE}) {
    double total = 0, per_edge = 0;
    for (u32 i = 0; i < starts.size(); i++) {
      const float time = searcher.time(starts[i], strategy);
      total += time;
      per_edge += time / answers[i].get().edges;
      if (to_host(searcher.labels) == answers[i].get().labels) continue;
      std::fprintf(stderr, "%s from %u differs from the CPU's search\n", NAMES[strategy],
                   starts[i]);
      std::exit(1);
    }
    std::printf("| %s | %s | %.3f | %.2f |\n", name, NAMES[strategy], total / starts.size(),
                starts.size() / per_edge / 1e6);
  }
}

// A level's time is what a search gains by being allowed to take it.
void time_levels(const Graph& graph, const std::vector<u32>& starts) {
  const Searcher searcher{graph};
  float total = 0;
  for (const u32 start : starts) {
    float before = searcher.time(start, ADAPTIVE, 0);
    std::printf("from %u: %.0f us", start, before * 1e3);
    Report earlier{};
    for (u32 depth = 0;; depth++) {
      const float time = searcher.time(start, ADAPTIVE, depth + 1);
      const Report report = searcher.report.first();
      const u32 strategy = std::ranges::mismatch(report.levels, earlier.levels).in1 - report.levels;
      if (strategy == ADAPTIVE) break;
      const u32 edges = to_host(searcher.levels)[depth % 3].edges;
      std::printf(", %s of %u in %.0f", NAMES[strategy], edges, (time - before) * 1e3);
      earlier = report;
      before = time;
    }
    std::printf("\n");
    total += before;
  }
  std::printf("mean: %.3f ms\n", total / starts.size());
}

Graph kronecker(u32 scale, std::mt19937& random) {
  std::vector<u32> permutation(1 << scale);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::shuffle(permutation.begin(), permutation.end(), random);
  const u32 edges = EDGE_FACTOR << scale;
  const Array<u32> ends(2 * edges), on_device(permutation);
  draw_kronecker<<<blocks_for(edges), THREADS>>>(scale, on_device.data, edges, ends.data);
  return {ends, 1u << scale};
}

Graph grid(u32 side) {
  const u32 edges = 2 * side * (side - 1);
  const Array<u32> ends(2 * edges);
  draw_grid<<<blocks_for(edges), THREADS>>>(side, edges, ends.data);
  return {ends, side * side};
}

int main(int count, char** arguments) {
  std::mt19937 random(1);
  const Graph graph = kronecker(count > 1 ? std::atoi(arguments[1]) : 24, random);
  std::vector<u32> starts(STARTS);
  for (u32& start : starts) start = random() % graph.vertices;
  if (count > 2) return time_levels(graph, starts), 0;

  std::printf("| graph | strategy | mean ms | billion edges a second, harmonic mean |\n");
  std::printf("|---|---|--:|--:|\n");
  race("Kronecker", graph, starts);
  race("grid, from a corner", grid(GRID_SIDE), {0});
}
