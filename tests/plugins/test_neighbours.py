"""Two plugins in one process, each loaded with RTLD_GLOBAL."""

from support import PluginTest, free_ports

BOTH = ["load a.so", "load b.so"]


class Neighbours(PluginTest):
    def test_the_second_init_is_refused_and_the_host_can_catch_that(self):
        self.expect(*BOTH, "init a.so: 2", "init b.so: UsageError", "post a.so 1: 0", "get a.so: 2")

    def test_the_second_may_init_once_the_first_has_closed(self):
        self.expect(*BOTH, "init a.so: 2", "leave a.so: 0", "init b.so: 2", "use_widely b.so: 24")

    def test_each_connects_and_sums_its_own(self):
        first, second = (f"127.0.0.1:{port}" for port in free_ports(2))
        sums = ["post a.so 1: 0", "post b.so 100: 0", "get b.so: 200", "get a.so: 2"]
        self.expect(*BOTH, f"connect_at a.so {first}: 2", f"connect_at b.so {second}: 2",
                    *20 * sums, "leave b.so: 0", "unload b.so", "use_widely a.so: 24",
                    "leave a.so: 0", "unload a.so", "carry_on: ok")
