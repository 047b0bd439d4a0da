// Preloaded into ranks that use MPI. Open MPI 4.1, with or without uvcoll, can unload a component
// in MPI_Finalize while its own thread is still inside it, and on a busy machine then crashes.

extern "C" int dlclose(void* /*library*/) { return 0; }
