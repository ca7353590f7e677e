// An MPI job. Rank 2 is slow to load; then the ranks take turns to run a kernel and wait for it.
#include "common.h"

#include <mpi.h>
#include <nvtx3/nvToolsExt.h>

enum { SLOW_RANK = 2, ROUNDS = 5 };

int main(int argc, char **argv) {
    int rank, ranks, all_ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    SHOW(now.tv_sec);
    struct setup s = set_up();

    nvtxRangePushA("load");
    usleep(rank == SLOW_RANK ? 3000000 : 10000);
    nvtxRangePop();

    for (int turn = 0; turn < ROUNDS * ranks; turn++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (turn % ranks == rank) launch_and_finish(&s, 1), usleep(1000);
    }
    MPI_Allreduce(&rank, &all_ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    SHOW(all_ranks);
    tear_down(&s);
    return MPI_Finalize();
}
