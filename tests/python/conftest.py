import os

# The tests may run under a launcher, and must reach no other host.
for name in list(os.environ):
    if name.startswith(("UVCOLL_", "MASTER_", "TORCHELASTIC_")) or name in ("RANK", "WORLD_SIZE"):
        del os.environ[name]
os.environ["GLOO_SOCKET_IFNAME"] = "lo"

# Containers often set this. It hides output that is never flushed, or flushed twice after a fork,
# and makes print() write a line in pieces, which mix with those of other ranks.
os.environ.pop("PYTHONUNBUFFERED", None)
