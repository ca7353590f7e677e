//! A process's rank in its job.

/// The innermost launcher's comes first: `srun` may start `mpirun`, and either `torchrun`.
const VARIABLES: [&str; 6] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "SLURM_PROCID",
];

pub fn own_rank() -> Option<u32> {
    VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}
