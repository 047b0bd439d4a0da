"""The real launchers of Open MPI and MPICH, and launchers that cannot be used."""

import os

from case import RANK, Case, finish, sums
from hosts import require

MASTER = {"MASTER_ADDR": "localhost", "MASTER_PORT": 29500}


class Launcher(Case):
    """It starts on node0, and reaches the others as it would by ssh."""

    def launch(self, hosts, each, *command, **variables):
        words = self.command(hosts, each)
        require(words[0])
        return hosts[0].start(*words, "-n", each * len(hosts), *command,
                              TMPDIR=self.cluster.directory, **variables)

    def assert_job_sums(self, launcher, world, times=1):
        lines = self.outputs([launcher])
        self.assertEqual(sorted(line for line in lines if line.startswith("rank ")),
                         sorted(sums(world) * times))
        return lines


class Mpirun(Launcher):
    mpi = "openmpi"
    rank_variable = "PMIX_RANK"

    def command(self, hosts, each):
        return ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                "--mca", "plm_rsh_agent", self.cluster.remote_shell(),
                "--host", ",".join(f"{host.name}:{each}" for host in hosts)]


class Mpiexec(Launcher):
    mpi = "mpich"
    rank_variable = "PMI_RANK"

    def command(self, hosts, each):
        return ["mpiexec.mpich", "-launcher", "ssh", "-launcher-exec", self.cluster.remote_shell(),
                "-hosts", ",".join(host.name for host in hosts), "-ppn", each]


class WithoutMpi:
    """Tests for any launcher, of a program that has no MPI library."""

    def test_one_rank(self):
        self.assert_job_sums(self.launch(self.add_hosts(1), 1, RANK, "sum"), 1)

    def test_one_host(self):
        self.assert_job_sums(self.launch(self.add_hosts(1), 3, RANK, "sum"), 3)

    def test_several_hosts_need_no_token(self):
        hosts = self.add_hosts(3)
        where = ["sh", "-c", 'echo "on $(hostname)"; exec "$0" sum', RANK]
        lines = sorted(self.outputs([self.launch(hosts, 2, *where)]))
        self.assertEqual([line for line in lines if line.startswith(("on ", "rank "))],
                         [f"on node{rank // 2}" for rank in range(6)] + sums(6))

    def test_variables_of_an_outer_launcher_are_ignored(self):
        outer = {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 5, "RANK": 0, "WORLD_SIZE": 7}
        lines = self.assert_job_sums(self.launch(self.add_hosts(1), 2, RANK, "sum", **outer), 2)
        self.assertRegex("".join(lines), r"launchers disagree: .*rank 1 of 2.*WORLD_SIZE=7")

    def test_even_if_they_would_make_a_job(self):
        outer = {"RANK": 0, "WORLD_SIZE": 4, **MASTER}
        hosts = self.add_hosts(2)
        for some in (hosts[:1], hosts):
            self.assert_job_sums(self.launch(some, 1, RANK, "sum", **outer), len(some))

    def test_ranks_that_a_script_inside_it_starts(self):
        hosts = self.add_hosts(1)
        for outer, last in ((1, '"$0" sum; wait'), (2, '"$0" sum; wait'),
                            (2, 'exec "$0" sum close await_child')):
            script = (f'export WORLD_SIZE={2 * outer} RANK=$((2 * ${self.rank_variable})); '
                      f'"$0" sum & RANK=$((RANK + 1)) {last}')
            lines = self.assert_job_sums(
                self.launch(hosts, outer, "sh", "-c", script, RANK, **MASTER), 2 * outer)
            self.assertEqual("".join(lines).count("launchers disagree"), 2 * outer)

    def test_inside_uvcoll_run_and_around_it(self):
        hosts = self.add_hosts(1)
        run = os.environ["UVCOLL"], "run", "-n"
        self.assert_job_sums(self.launch(hosts, 1, *run, 3, RANK, "sum"), 3)
        self.assert_job_sums(hosts[0].start(*run, 1, *self.command(hosts, 3), "-n", 3, RANK, "sum",
                                            TMPDIR=self.cluster.directory), 3)

    def test_on_several_hosts_inside_another_launcher(self):
        hosts = self.add_hosts(2)
        as_torchrun = "env", "TORCHELASTIC_RUN_ID=a", "RANK=0", "WORLD_SIZE=1"
        for outer in ((os.environ["UVCOLL"], "run", "-n", 1), as_torchrun):
            with self.subTest(outer):
                self.assert_job_sums(hosts[0].start(*outer, *self.command(hosts, 1), "-n", 2, RANK,
                                                    "sum", TMPDIR=self.cluster.directory), 2)

    def test_a_late_rank_is_reported(self):
        script = (f'[ "${self.rank_variable}" = 1 ] && until [ -e "$1" ]; do sleep 0.1; done; '
                  'exec "$0" sum')
        go = self.cluster.directory / "go"
        launcher = self.launch(self.add_hosts(1), 2, "sh", "-c", script, RANK, go)
        self.assertIn("rank 0 is waiting for all 2 ranks to call init", launcher.stdout.readline())
        go.touch()
        self.assert_job_sums(launcher, 2)

    def test_a_killed_rank_is_named(self):
        # Hidden from the launcher, which could otherwise end rank 0 before it has spoken.
        launcher = self.launch(self.add_hosts(2), 1, "sh", "-c", '"$0" barrier 1:kill sum; true',
                               RANK)
        self.assertIn("PeerError: rank 1 died", finish(launcher)[1])

    def test_a_rank_that_never_joins(self):
        script = f'[ "${self.rank_variable}" = 1 ] && exec sleep 100; exec "$0" sum'
        status, output = finish(self.launch(self.add_hosts(1), 3, "sh", "-c", script, RANK,
                                            UVCOLL_JOIN_TIMEOUT="3s"))
        self.assertNotEqual(status, 0)
        self.assertIn("TimeoutError: init: " + self.says_of_missing_rank, output)

    def test_more_ranks_than_one_value_holds_the_texts_of(self):
        self.assert_job_sums(self.launch(self.add_hosts(2), 5, RANK, "odd_locale", "init", "sum"),
                             10)

    def test_a_rank_may_end_without_exit_handlers(self):
        self.assert_job_sums(self.launch(self.add_hosts(1), 2, RANK, "sum", "close", "_exit"), 2)

    def test_init_again_after_a_timeout(self):
        # Rank 1 starts only once rank 0 has given up.
        script = (f'[ "${self.rank_variable}" = 0 ] && '
                  '{ "$0" hasty_init init sum | tee "$1"; exit; }; '
                  'until [ -s "$1" ]; do sleep 0.02; done; exec "$0" sum')
        lines = self.assert_job_sums(self.launch(self.add_hosts(1), 2, "sh", "-c", script, RANK,
                                                 self.cluster.directory / "output"), 2)
        self.assertIn("TimeoutError: init: ", "".join(lines))

    def test_init_after_close_says_why_not(self):
        _, output = finish(self.launch(self.add_hosts(1), 2, RANK, "init", "close", "init"))
        self.assertRegex(output, "Error: init: .*serves each rank once.*uvcoll::connect")

    def test_many_useless_addresses(self):
        hosts = self.add_hosts(2)
        for host in hosts:
            host.ip(*(f"address add 192.0.2.{last}/32 dev lo" for last in range(1, 20)))
        self.assert_job_sums(self.launch(hosts, 1, RANK, "sum"), 2)


class WithMpi:
    """Tests for any launcher, of a program that uses its MPI library too."""

    def built(self, name):
        return os.environ.get(f"{name}_{self.mpi}") or self.skipTest(f"{self.mpi} was not found")

    def launch_with_mpi(self, hosts, each, *command, linked=""):
        # Under the address sanitizer, the MPIs leak, are preloaded before its library, and UCX's
        # memory hooks crash. The hosts are namespaces of one machine, which confuses Open MPI's
        # shared memory; and over UCX's TCP, MPICH alone often hangs in MPI_Finalize.
        return self.launch(hosts, each, "env", f"MPI_STEPS={self.built('STEPS_OF')}",
                           "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0",
                           f"LD_PRELOAD={os.environ['NO_UNLOADING']} {linked}",
                           "UCX_MEM_EVENTS=no", "UCX_TLS=sysv,self",
                           "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=tcp,self", *command)

    def launch_steps(self, hosts, steps):
        """As if linked with MPI, unless a step loads it."""
        linked = "" if "load_mpi" in steps else self.built("STEPS_OF")
        return self.launch_with_mpi(hosts, 2 // len(hosts), RANK, *steps.split(), linked=linked)

    def test_the_example(self):
        hosts = self.add_hosts(2)
        for some in (hosts[:1], hosts):
            launcher = self.launch_with_mpi(some, 4 // len(some), self.built("EXAMPLE_WITH"))
            self.assertIn("step 3: uvcoll summed 30, MPI summed 12", self.outputs([launcher]))

    def test_init_and_mpi_init_in_any_order(self):
        hosts = self.add_hosts(2)
        for count, steps in [
            (1, "init mpi_init sum mpi_sum close mpi_finalize"),
            (2, "init mpi_init mpi_sum mpi_finalize sum"),
            (1, "mpi_init init sum mpi_sum close init sum mpi_finalize"),
            (2, "mpi_init init mpi_sum mpi_finalize sum"),
            (1, "load_mpi init sum close mpi_init mpi_sum mpi_finalize"),
            (1, "load_mpi mpi_init init sum close mpi_sum mpi_finalize"),
            (2, "init sum close init sum"),
        ]:
            with self.subTest(steps):
                words = steps.split()
                lines = self.assert_job_sums(self.launch_steps(hosts[:count], steps), 2,
                                             words.count("sum"))
                self.assertEqual(lines.count("MPI has 2 ranks"), 2 * words.count("mpi_sum"))


class BesideOpenMpi(WithMpi, Mpirun):
    def test_init_after_mpi_finalize(self):
        launcher = self.launch_steps(self.add_hosts(1), "mpi_init mpi_finalize init sum")
        self.assert_job_sums(launcher, 2)

    def test_init_while_other_ranks_are_still_in_mpi_finalize(self):
        hosts = self.add_hosts(1)
        for world in (2, 4):
            with self.subTest(world):
                launcher = self.launch_with_mpi(
                    hosts, world, RANK, "mpi_init", "mpi_finalize_in_turn", "init", "sum",
                    linked=self.built("STEPS_OF"))
                self.assert_job_sums(launcher, world)


class BesideMpich(WithMpi, Mpiexec):
    def test_init_after_mpi_finalize(self):
        _, output = finish(self.launch_steps(self.add_hosts(1), "mpi_init mpi_finalize init sum"))
        self.assertRegex(output, "Error: init: .*uvcoll::connect")


class OpenMpi(WithoutMpi, Mpirun):
    says_of_missing_rank = "rank 1 of 3 did not come within 3 s"


class Mpich(WithoutMpi, Mpiexec):
    says_of_missing_rank = "not all 3 ranks came within 3 s"

    def test_pmi_on_a_port_is_refused(self):
        require("mpiexec.mpich")
        launcher = self.cluster.add_host().start("mpiexec.mpich", "-pmi-port", "-n", 2, RANK, "sum")
        status, output = finish(launcher)
        self.assertNotEqual(status, 0)
        self.assertIn("use mpiexec without -pmi-port", output)


class ByVariables(Case):
    def test_each_launcher_that_only_numbers_its_processes(self):
        host = self.cluster.add_host()
        for rank, world, more in [
            ("PMI_RANK", "PMI_SIZE", {}),
            ("PMI_RANK", "PMI_SIZE", {"PMI_FD": 99}),  # As a wrapper that closes it leaves them.
            ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"PMI_SIZE": 2}),
            ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"WORLD_SIZE": 2}),
            ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {}),
            ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", {}),
            ("FLUX_TASK_RANK", "FLUX_JOB_SIZE", {}),
        ]:
            with self.subTest(rank, **more):
                self.assert_sums([host.start(RANK, "sum", **{rank: number, world: 2}, **more,
                                             **MASTER) for number in range(2)])

    def test_one_torchrun_on_each_of_slurms_hosts_is_no_disagreement(self):
        self.assert_sums([self.start_rank(host, 2 * host.number + local, 4, "sum",
                                          TORCHELASTIC_RUN_ID="a", LOCAL_WORLD_SIZE=2,
                                          SLURM_PROCID=host.number, SLURM_STEP_NUM_TASKS=2)
                          for host in self.add_hosts(2) for local in range(2)])

    def test_an_outer_launcher_with_several_ranks_on_a_host_disagrees(self):
        lines = self.outputs([self.start_rank(host, host.number, 3, "sum", TORCHELASTIC_RUN_ID="a",
                                              LOCAL_WORLD_SIZE=1, PMI_RANK=0, PMI_SIZE=2,
                                              PMI_LOCAL_SIZE=2) for host in self.add_hosts(3)])
        self.assertEqual("".join(lines).count("launchers disagree"), 3)

    def test_a_script_inside_uvcoll_run(self):
        script = 'export WORLD_SIZE=2; RANK=0 "$0" sum & RANK=1 "$0" sum; wait'
        lines = self.outputs([self.cluster.add_host().start(os.environ["UVCOLL"], "run", "-n", 1,
                                                            "sh", "-c", script, RANK)])
        self.assertEqual(sorted(line for line in lines if line.startswith("rank ")), sums(2))


class Unusable(Case):
    def test_each_says_what_to_do(self):
        host = self.cluster.add_host()
        for variables, advice in [
            ({"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 2}, "add --mpi=pmix or --mpi=pmi2"),
            ({"OMPI_COMM_WORLD_SIZE": 2}, "offers no PMIx"),
            ({"PMI_RANK": 0, "PMI_SIZE": 2}, "not on PMI_FD"),
            ({"PMI_RANK": 0, "PMI_SIZE": 2, "PMI_FD": 99}, "must pass that descriptor on"),
            ({"PMIX_RANK": 0, "TMPDIR": self.cluster.directory}, "srun --mpi=pmi2"),
            ({"RANK": 0, "WORLD_SIZE": 2}, "MASTER_ADDR and MASTER_PORT must be set"),
            ({"RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "localhost"}, "needs MASTER_PORT"),
            ({"RANK": 1}, "needs WORLD_SIZE"),
            ({"WORLD_SIZE": 2}, "needs RANK"),
            ({"RANK": 2, "WORLD_SIZE": 2}, "rank 2 of 2"),
            ({"RANK": "one", "WORLD_SIZE": 2}, 'RANK is "one"'),
        ]:
            with self.subTest(variables):
                self.assert_fail([host.start(RANK, "sum", **variables)], advice)

    def test_a_batch_script_is_a_world_of_one(self):
        self.assert_sums([self.cluster.add_host().start(RANK, "sum", SLURM_PROCID=0,
                                                        SLURM_NTASKS=4)])
