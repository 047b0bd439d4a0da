"""Uses uvcoll as an outside project does: installed, fetched, and by the manual's own code."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
CONSUMER = HERE / "consumer"
CMAKE = os.environ["CMAKE"]
CXX = os.environ["CXX"]


def run(*command, **options):
    done = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          stdin=subprocess.DEVNULL, **options)
    if done.returncode != 0:
        raise AssertionError(f"{command} ended with {done.returncode}:\n{done.stdout}")
    return done.stdout


def symbols(binary, *flags, kinds="A-Za-z"):
    listing = run("nm", "--demangle", *flags, binary)
    return set(re.findall(rf"^[0-9a-f ]+ [{kinds}] (.*)$", listing, re.MULTILINE))


class Outside(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.work = Path(directory.name)
        self.prefix = self.work / "a prefix"

    def install(self):
        run(CMAKE, "--install", os.environ["BUILD_UNDER_TEST"], "--prefix", self.prefix)

    def pkg_config(self, *what):
        path = next(self.prefix.rglob("uvcoll.pc")).parent
        flags = run("pkg-config", *what, "uvcoll", env={**os.environ, "PKG_CONFIG_PATH": str(path)})
        return shlex.split(flags) + ([f"-Wl,-rpath,{path.parent}"] if "--libs" in what else [])

    def compile(self, source, *flags):
        program = self.work / "program"
        run(CXX, "-std=c++20", source, *flags, "-o", program,
            *self.pkg_config("--cflags", "--libs"))
        return program

    def build_consumer(self, *settings):
        build = self.work / "build"
        run(CMAKE, "-S", CONSUMER, "-B", build, *settings)
        run(CMAKE, "--build", build, "--parallel", str(os.cpu_count()))
        return build

    def check_consumer(self, program):
        lines = run(program).splitlines()
        self.assertEqual(lines[:4], ["6", "6", "6", "rank 0 threw std::runtime_error: on purpose"])


class Installed(Outside):
    def test_find_package(self):
        self.install()
        self.check_consumer(self.build_consumer(f"-DCMAKE_PREFIX_PATH={self.prefix}") / "consumer")

    def test_pkg_config(self):
        self.install()
        self.check_consumer(self.compile(CONSUMER / "main.cpp"))

    def test_a_plugin_exports_only_its_own_through_pkg_config(self):
        self.install()
        source = SOURCE / "examples/plugin/plugin.cpp"
        self.assertEqual(symbols(self.compile(source, "-O2", "-shared", "-fPIC"), "--dynamic",
                                 "--defined-only", kinds="Tu"), {"count_ranks"})

    def test_static_libstdcxx(self):
        self.install()
        self.check_consumer(self.compile(CONSUMER / "main.cpp", "-static-libstdc++"))

    def test_a_program_that_only_joins_links_no_launcher(self):
        self.install()
        source = self.work / "joins.cpp"
        source.write_text("""
            #include <uvcoll/uvcoll.hpp>
            int main() { if (uvcoll::init().all_reduce(1).get() != 1) throw 1; }
        """)
        ours = symbols(self.compile(source))
        self.assertTrue([name for name in ours if name.startswith("uvcoll::init(")])
        objects = list(Path(os.environ["BUILD_UNDER_TEST"]).glob("src/*/uvcoll.dir/launch/*.o"))
        self.assertTrue(objects)
        for launcher in objects:
            self.assertEqual(ours & symbols(launcher, "--defined-only", kinds="T"), set())

    def test_command(self):
        self.install()
        self.assertRegex(run(self.prefix / "bin/uvcoll", "--version"), r"^uvcoll \d+\.\d+\.\d+\n")


class FetchContent(Outside):
    PUBLIC = re.compile(
        r"((typeinfo|typeinfo name|vtable) for )?uvcoll::(?!detail::).*"
        # What the headers' templates call.
        r"|uvcoll::detail::(Pending::|Resolver::|PieceList::|Codec<(uvcoll::Array|std::.*)>::"
        r"|spawn_ranks|run_with_retries|append|strided_size).*")

    def fetch(self, *settings):
        # A repository of the sources as they are now, committed or not.
        origin = self.work / "origin"
        shutil.copytree(SOURCE, origin, ignore=shutil.ignore_patterns(".*", "build*"))
        git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        run(*git, "init", "--initial-branch=main")
        run(*git, "add", ".")
        run(*git, "commit", "--no-gpg-sign", "--message=Snapshot")

        # As one file, which is quicker, and finds names that would clash in any smaller batch.
        build = self.build_consumer(f"-DUVCOLL_GIT_URL={origin.as_uri()}", *settings,
                                    "-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0")
        self.check_consumer(build / "consumer")
        return build

    def test_builds_only_a_library_that_has_a_soname_and_exports_only_the_api(self):
        # It is unoptimised, so no template is inlined out of sight.
        build = self.fetch("-DBUILD_SHARED_LIBS=ON")
        targets = {path.name for path in (build / "_deps/uvcoll-build").rglob("*.dir")}
        self.assertEqual(targets, {"uvcoll.dir", "uvcoll_hot_path.dir", "uvcoll_archive.dir"})
        self.assertEqual(list(build.rglob("*.a")), [])
        library = next(build.rglob("libuvcoll.so"))
        self.assertRegex(run("readelf", "--dynamic", library),
                         r"SONAME.*libuvcoll\.so\.\d+\.\d+\]")
        exported = symbols(library, "--dynamic", "--defined-only")
        self.assertIn("uvcoll::Comm::barrier()", exported)
        self.assertIn("typeinfo for uvcoll::PeerError", exported)
        self.assertEqual([name for name in exported if not self.PUBLIC.fullmatch(name)], [])


class Manual(Outside):
    def test_every_program_compiles_and_runs(self):
        self.install()
        for page in ("README.md", "docs/guide.md"):
            programs = re.findall(r"```cpp\n(.*?)```", (SOURCE / page).read_text(), re.DOTALL)
            self.assertTrue(programs, page)
            for number, text in enumerate(programs, 1):
                with self.subTest(page=page, block=number):
                    source = self.work / "block.cpp"
                    source.write_text(text)
                    program = self.compile(source, "-Wall", "-Wextra", "-Werror", "-luv")
                    launcher = [self.prefix / "bin/uvcoll", "run", "-n", "3", "--"]
                    run(*(launcher if "uvcoll::init(" in text else []), program, timeout=120)

    def test_a_wrong_argument_gets_a_short_message_that_says_what_is_accepted(self):
        self.install()
        calls = {
            "all_reduce(std::vector<bool*>())": "a plain value (no pointer), a std::array or",
            "reduce(uvcoll::Bounds(), 0)": "an Op on numbers, complex numbers or std::arrays",
            "send_from(std::vector<int>(), 0)": "a variable or a span, and no temporary",
        }
        source = self.work / "wrong.cpp"
        source.write_text("#include <uvcoll/comm.hpp>\nvoid f(uvcoll::Comm& comm) {\n"
                          + "".join(f"comm.{call};\n" for call in calls) + "}")
        with self.assertRaises(AssertionError) as refusal:
            run(CXX, "-std=c++20", "-fsyntax-only", source, *self.pkg_config("--cflags"))
        messages = str(refusal.exception).split("error: ")[1:]
        self.assertEqual(len(messages), len(calls))
        for message, accepted in zip(messages, calls.values()):
            self.assertIn(accepted, message)
            self.assertLess(message.count("\n"), 32, message)
