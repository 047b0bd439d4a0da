"""A contender is a library with its settings."""

import itertools
from dataclasses import dataclass, field
from typing import Callable, Optional, Sequence

MPIS = ("openmpi", "openmpi5", "intelmpi", "mpich")
PEERS = (*MPIS, "gloo")
BASELINE = "baseline"
BARE = "bare"
# A training step in a world of one.
FLOOR = "floor"
PLAIN = "plain"
MEMORIES = ORDINARY, SHARED = "ordinary", "shared"
ORDERS = ("ring", "pairwise")
NOT_PAIRWISE = ("ring", "tree")  # Algorithms.
WAITS = ("adaptive", "spin", "sleep")
THREADS = ONE_THREAD, DEFAULT_THREADS = "one", "default"

# The command that starts this many ranks, without the harness's arguments.
Command = Callable[[int], list[str]]


@dataclass(frozen=True)
class Contender:
    name: str
    library: str
    command: Command
    environment: dict[str, str] = field(default_factory=dict)
    traced: bool = False
    # Where its buffers lie.
    memory: str = ORDINARY
    # It sits out the jobs that are larger.
    most_ranks: Optional[int] = None
    # Which algorithms a peer is told to use; PLAIN for its own choice.
    variant: str = PLAIN
    # The one collective that the tuning changes, and only in its blocking form.
    only: Optional[str] = None
    # PyTorch's compute threads in each rank.
    threads: Optional[str] = None

    def runs(self, ranks: int) -> bool:
        return self.most_ranks is None or ranks <= self.most_ranks


def _name(*words: str) -> str:
    return " ".join(word for word in words if word not in ("automatic", "adaptive", ORDINARY))


def our_contenders(
    command: Command, algorithms: Sequence[str], transports: Sequence[str], waits: Sequence[str],
    memories: Sequence[str], orders: Sequence[str] = (),
) -> list[Contender]:
    """uvcoll once for each combination. With no `waits` or `orders`, the environment's hold."""
    return [
        Contender(
            _name("uvcoll", algorithm, transport, wait, memory)
            + (" pairwise" if order == "pairwise" else ""),
            "uvcoll",
            command,
            {"UVCOLL_ALGORITHM": algorithm, "UVCOLL_TRANSPORT": transport}
            | ({"UVCOLL_WAIT": wait} if waits else {})
            | ({"UVCOLL_ORDER": order} if orders else {}),
            memory=memory,
        )
        for algorithm, transport, wait, memory, order in itertools.product(
            algorithms, transports, waits or WAITS[:1], memories, orders or ORDERS[:1])
        if order == "ring" or algorithm not in NOT_PAIRWISE
    ]


def bare_contenders(program: str, memories: Sequence[str]) -> list[Contender]:
    """The loops for ordinary buffers always run, since they suit shared ones too."""
    return [Contender(_name(BARE, memory), BARE, lambda ranks: [program], memory=memory)
            for memory in dict.fromkeys([ORDINARY, *memories])]
