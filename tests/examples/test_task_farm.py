from support import ExampleTest, example, numbers, run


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

    def test_the_tasks_of_dead_workers_are_done_once_by_the_others(self):
        output = self.output_of(example("task_farm", "--ranks", 5, "--tasks", 30, "--crashes", 3))
        self.assertIn(f"\n{primes_below(30 ** 3)} primes below", output)
        done = [count for count, in numbers(r"^worker \d+: (\d+) tasks", output)]
        self.assertEqual((len(done), sum(done)), (4, 30))
        for worker in [1, 2, 3]:
            self.assertLess(done[worker - 1], worker)

    def test_there_is_no_total_once_every_worker_has_died(self):
        result = run(example("task_farm", "--ranks", 3, "--tasks", 30, "--crashes", 2))
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("every worker has died", result.stderr)

    def test_a_manager_needs_a_worker(self):
        self.assert_refused(example("task_farm", "--ranks", 1),
                            "--ranks takes a whole number from 2 to 64, not '1'")
