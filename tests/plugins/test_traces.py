import os

from support import PluginTest


class Traces(PluginTest):
    def test_a_throw_inside_libstdcxx_is_traced_from_there_down_to_the_rank(self):
        host = self.start([os.environ["SCRIPTED_HOST"], "load a.so", "spawn_and_fail a.so"])
        output = "\n".join(self.lines_of(host))
        self.assertRegex(output, r"(?s)threw std::out_of_range.*thrown at:.*::at\(.*spawn_and_fail")
        self.assertNotRegex(output, r"_Unwind_|__cxa_throw|personality|#\d+ main\b")
