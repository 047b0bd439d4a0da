from support import ExampleTest, example, numbers


def primes_below(limit):
    unmarked = set(range(2, limit))
    for n in range(2, limit):
        if n in unmarked:
            unmarked.difference_update(range(n * n, limit, n))
    return len(unmarked)


class TaskFarm(ExampleTest):
    def test_every_task_is_done_once(self):
        for ranks, tasks in [(2, 20), (4, 30), (6, 3), (3, 0)]:
            with self.subTest(ranks=ranks, tasks=tasks):
                output = self.output_of(example("task_farm", "--ranks", ranks, "--tasks", tasks))
                self.assertEqual(numbers(r"^(\d+) primes below (\d+)$", output),
                                 [(primes_below(tasks ** 3), tasks ** 3)])
                done = [count for count, in numbers(r"^worker \d+: (\d+) tasks", output)]
                self.assertEqual((len(done), sum(done)), (ranks - 1, tasks))
                self.assertEqual(done.count(0), max(0, ranks - 1 - tasks))

    def test_a_manager_needs_a_worker(self):
        self.assert_refused(example("task_farm", "--ranks", 1),
                            "--ranks takes a whole number from 2 to 64, not '1'")
