import re

from support import ExampleTest, example, launched, numbers


class Survive(ExampleTest):
    def train(self, crashes, *flags):
        """The world that ended the job, the last loss, and each origin's digest."""
        program = example("survive", __file__, "--steps", 12, "--batch", 16, "--width", 16,
                          "--crashes", crashes, "--crash-every", 4)
        output = self.output_of(launched(4, program, "--survive", *flags))
        world, _ = max(numbers(r"^world of (\d+), (\d+) steps", output), key=lambda row: row[1])
        loss, = numbers(r"^step 12 +loss (\S+)$", output)[-1]
        return world, loss, dict(re.findall(r"^origin (\d): weights (\w+)$", output, re.M))

    def test_training_goes_on_after_two_losses(self):
        _, loss, digests = self.train(0)
        self.assertEqual(digests, dict.fromkeys("0123", digests["0"]))

        with self.subTest("replacements end on the same bits"):
            self.assertEqual(self.train(2, "--replace", 2), (4, loss, digests))

        with self.subTest("fewer ranks differ only by rounding"):
            world, shrunk_loss, shrunk = self.train(2)
            self.assertEqual((world, shrunk), (2, dict.fromkeys("23", shrunk["2"])))
            self.assertAlmostEqual(shrunk_loss, loss, delta=1e-4)
