from support import ExampleTest, example, launched, numbers

TICKS = 10
PROGRAM = example("event_loop", "--ticks", TICKS)


class EventLoop(ExampleTest):
    def check(self, command, ranks):
        """The program ends only if its timer is served while the coroutine awaits."""
        reports = numbers(r"^rank (\d+): (\d+) sums, and meanwhile (\d+) ticks",
                          self.output_of(command))
        self.assertEqual(sorted(rank for rank, _, _ in reports), list(range(ranks)))
        self.assertEqual(len({sums for _, sums, _ in reports}), 1)
        for _, sums, ticks in reports:
            self.assertGreater(sums, 0)
            self.assertGreaterEqual(ticks, TICKS)

    def test_every_rank_serves_its_timer(self):
        self.check(launched(3, PROGRAM), 3)

    def test_without_a_launcher_it_is_a_world_of_one(self):
        self.check(PROGRAM, 1)

    def test_it_takes_no_operand(self):
        self.assert_refused(example("event_loop", "5"), "unexpected argument '5'")
