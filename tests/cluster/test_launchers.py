"""The real launchers of Open MPI and MPICH, and launchers that cannot be used."""

from case import RANK, Case, finish, sums
from hosts import require


class Launcher:
    """Tests for any launcher. It starts on node0, and reaches the others as it would by ssh."""

    def launch(self, hosts, each, *command, **variables):
        words = self.command(hosts, each)
        require(words[0])
        return hosts[0].start(*words, "-n", each * len(hosts), *command,
                              TMPDIR=self.cluster.directory, **variables)

    def assert_job_sums(self, launcher, world):
        lines = [line for line in self.outputs([launcher]) if line.startswith("rank ")]
        self.assertEqual(sorted(lines), sums(world))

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
        self.assert_job_sums(self.launch(self.add_hosts(1), 2, RANK, "sum", **outer), 2)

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


class OpenMpi(Launcher, Case):
    rank_variable = "PMIX_RANK"
    says_of_missing_rank = "rank 1 of 3 did not come within 3 s"

    def command(self, hosts, each):
        return ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                "--mca", "plm_rsh_agent", self.cluster.remote_shell(),
                "--host", ",".join(f"{host.name}:{each}" for host in hosts)]


class Mpich(Launcher, Case):
    rank_variable = "PMI_RANK"
    says_of_missing_rank = "not all 3 ranks came within 3 s"

    def command(self, hosts, each):
        return ["mpiexec.mpich", "-launcher", "ssh", "-launcher-exec", self.cluster.remote_shell(),
                "-hosts", ",".join(host.name for host in hosts), "-ppn", each]

    def test_pmi_on_a_port_is_refused(self):
        require("mpiexec.mpich")
        launcher = self.cluster.add_host().start("mpiexec.mpich", "-pmi-port", "-n", 2, RANK, "sum")
        status, output = finish(launcher)
        self.assertNotEqual(status, 0)
        self.assertIn("use mpiexec without -pmi-port", output)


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
