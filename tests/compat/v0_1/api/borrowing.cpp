// The calls that use the caller's memory.

#include <array>
#include <list>
#include <span>
#include <string>
#include <string_view>

#include "check.hpp"

namespace compat {

Ints of_rank(const Comm& comm, const std::vector<Ints>& all) {
  return all[static_cast<unsigned>(comm.rank())];
}

CASE(borrowing_reductions) {
  spawn(3, [](Comm& comm) {
    const int r = comm.rank();
    const Ints in{r + 2, 1, 2 * r, 5};
    Ints out(4);
    yields<void>(comm.all_reduce_into(in, out));
    CHECK(out == Ints{9, 3, 6, 15});
    out = in;
    yields<void>(comm.all_reduce_into(out, out, Op::max));
    CHECK(out == Ints{4, 1, 4, 5});

    out.assign(4, -1);
    yields<void>(comm.reduce_into(in, out, 1));
    CHECK(out == (r == 1 ? Ints{9, 3, 6, 15} : Ints(4, -1)));
    out.assign(r == 2 ? 4 : 0, -1);
    yields<void>(comm.reduce_into(in, out, 2, Op::max));
    CHECK(out == of_rank(comm, {{}, {}, {4, 1, 4, 5}}));

    out.assign(comm.chunk(4).size(), -1);
    yields<void>(comm.reduce_scatter_into(in, out));
    CHECK(out == of_rank(comm, {{9, 3}, {6}, {15}}));
    out = in;
    const std::span chunk = std::span(out).subspan(comm.chunk(4).begin, comm.chunk(4).size());
    yields<void>(comm.reduce_scatter_into(out, chunk, Op::max));
    CHECK(Ints(chunk.begin(), chunk.end()) == of_rank(comm, {{4, 1}, {4}, {5}}));

    yields<void>(comm.exclusive_scan_into(in, out));
    CHECK(out == of_rank(comm, {{0, 0, 0, 0}, {2, 1, 0, 5}, {5, 2, 2, 10}}));
    out = in;
    yields<void>(comm.exclusive_scan_into(out, out, Op::prod));
    CHECK(out == of_rank(comm, {{1, 1, 1, 1}, {2, 1, 0, 5}, {6, 1, 0, 25}}));
  });
}

CASE(many_buffers) {
  spawn(2, [](Comm& comm) {
    const int r = comm.rank();
    std::vector<Ints> buffers{{r, 2}, {}, {3}};
    yields<void>(comm.all_reduce_many_into(buffers));
    CHECK(buffers == std::vector<Ints>{{1, 4}, {}, {6}});

    Ints whole{r, 5, -r};
    std::list<std::span<int>> pieces{std::span(whole).first(1), std::span(whole).last(1)};
    yields<void>(comm.all_reduce_many_into(pieces, Op::min));
    CHECK(whole == Ints{0, 5, -1});
  });
}

CASE(borrowing_movements) {
  spawn(3, [](Comm& comm) {
    const int r = comm.rank();
    const Ints whole{1, 2, 3, 4};
    const Ints chunk = of_rank(comm, {{1, 2}, {3}, {4}});
    const Ints nothing;

    Ints out(chunk.size());
    yields<void>(comm.scatter_into(r == 1 ? whole : nothing, out, 1));
    CHECK(out == chunk);

    out.assign(4, 0);
    yields<void>(comm.all_gather_into(chunk, out));
    CHECK(out == whole);
    out.assign(3, r);
    comm.all_gather_into(std::span(out).subspan(comm.chunk(3).begin, 1), out).get();
    CHECK(out == Ints{0, 1, 2});

    out.assign(r == 2 ? 4 : 0, 0);
    yields<void>(comm.gather_into(chunk, out, 2));
    CHECK(out == (r == 2 ? whole : nothing));

    out.assign(2, r);
    yields<void>(comm.broadcast_into(out, 1));
    CHECK(out == Ints{1, 1});

    const Ints parts{r, 10 + r, 20 + r};
    out.assign(3, 0);
    yields<void>(comm.all_to_all_into(parts, out));
    CHECK(out == Ints{10 * r, (10 * r) + 1, (10 * r) + 2});
  });
}

CASE(counts) {
  spawn(2, [](Comm& comm) {
    const int r = comm.rank();
    const Ints in = of_rank(comm, {{1}, {2, 3, 4}});
    const Ints whole{1, 2, 3, 4};
    const Sizes as_vector{1, 3};
    const std::array<std::size_t, 2> as_array{1, 3};
    Ints out(4);
    const auto takes = [&out](Future<void> call) {
      call.get();
      return std::exchange(out, Ints(4));
    };
    CHECK(takes(comm.all_gather_into(in, out, as_vector)) == whole);
    CHECK(takes(comm.all_gather_into(in, out, as_array)) == whole);
    CHECK(takes(comm.all_gather_into(in, out, std::span(as_array))) == whole);
    CHECK(takes(comm.all_gather_into(in, out, Sizes{1, 3})) == whole);
    CHECK(takes(comm.all_gather_into(in, out, {1, 3})) == whole);
    CHECK(takes(comm.gather_into(in, out, as_vector, 1)) == (r == 1 ? whole : Ints(4)));
    CHECK(takes(comm.gather_into(in, out, {1, 3}, 0)) == (r == 0 ? whole : Ints(4)));

    const Sizes counts = r == 0 ? Sizes{1, 3} : Sizes{3, 1};
    const Ints parts{r, 10 + r, 20 + r, 30 + r};
    CHECK(takes(comm.all_to_all_into(parts, counts, out, counts)) ==
          of_rank(comm, {{0, 1, 11, 21}, {10, 20, 30, 31}}));
    CHECK(takes(r == 0 ? comm.all_to_all_into(parts, {0, 4}, out, {0, 4})
                       : comm.all_to_all_into(parts, {4, 0}, out, {4, 0})) ==
          Ints{1 - r, 11 - r, 21 - r, 31 - r});
  });
}

CASE(borrowing_messages) {
  spawn(2, [](Comm& comm) {
    const int peer = 1 - comm.rank();
    const Ints first{comm.rank(), 2};
    const Ints second{3};
    Ints out(3, -1);
    yields<void>(comm.send_from(first, peer, 4));
    yields<void>(comm.send_from(second, peer));
    CHECK(yields<std::size_t>(comm.recv_into(out, peer)) == 1 && out == Ints{3, -1, -1});
    CHECK(yields<std::size_t>(comm.recv_into(out, peer, 4)) == 2 && out == Ints{peer, 2, -1});

    // The two forms of a message meet.
    comm.send_from(second, peer).get();
    comm.send(first, peer).get();
    CHECK(comm.recv<int>(peer, 0).get() == second);
    CHECK(comm.recv_into(out, peer, 0).get() == 2);
  });
}

CASE(kinds_of_range) {
  spawn(2, [](Comm& comm) {
    const int r = comm.rank();
    const double built_in[2] = {1.0 * r, 2};
    std::array<double, 2> standard{};
    comm.all_reduce_into(built_in, standard).get();
    CHECK(standard == std::array<double, 2>{1, 4});

    double single = r;
    comm.all_reduce_into(std::span(&single, 1), std::span<double, 1>(&single, 1)).get();
    CHECK(single == 1);

    std::string text(4, ' ');
    comm.all_gather_into(std::string_view(r == 0 ? "ab" : "cd"), text).get();
    CHECK(text == "abcd");

    std::array<bool, 2> flags{r == 0, r == 1};
    comm.broadcast_into(flags, 1).get();
    CHECK(!flags[0] && flags[1]);

    std::array<Point, 1> points{{{r, 3}}};
    comm.broadcast_into(points, 1).get();
    CHECK(points[0] == Point{1, 3});
  });
}

}  // namespace compat
