from support import ExampleTest, example


class Basics(ExampleTest):
    def test_worked_example_shows_each_phase_and_its_bytes(self):
        expected = []
        for rank, held in enumerate(["1, 2, 3", "10, 20, 30", "100, 200, 300"]):
            expected += [
                f"rank {rank} holds [{held}]",
                f"  reduce_scatter  [{111 * (rank + 1)}], 16 bytes sent",
                "  then all_gather [111, 222, 333], 16 bytes sent",
                "  all_reduce      [111, 222, 333], 32 bytes sent",
            ]
        self.assertEqual(self.output_of(example("worked_example")).splitlines(), expected)

    def test_overlap_gets_the_mean_and_times_both_ways(self):
        self.assertRegex(self.output_of(example("overlap")),
                         r"\Aone after the other: [\d.]+ ms a step\n"
                         r"overlapped: +[\d.]+ ms a step\n\Z")
