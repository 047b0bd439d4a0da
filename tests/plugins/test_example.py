import os

from support import PluginTest, free_ports

EXAMPLE = [os.environ["EXAMPLE_HOST"], os.environ["EXAMPLE_PLUGIN"]]
OUTPUT = ["first load: 2 ranks", "second load: 2 ranks"]


class Example(PluginTest):
    def test_under_uvcoll_run(self):
        self.assertCountEqual(self.launch(EXAMPLE), 2 * OUTPUT)

    def test_by_master_address(self):
        job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(*free_ports(1))}
        for rank in [self.start(EXAMPLE, RANK=str(rank), **job) for rank in range(2)]:
            self.assertEqual(self.lines_of(rank), OUTPUT)
