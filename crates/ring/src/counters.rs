//! Host counters of the calling thread, through perf events. The recorder tries them before the
//! program starts, and the agent reads them around each call.

use std::io;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counter {
    pub name: &'static str,
    kind: u32,
    config: u64,
    /// It happens in the kernel, so it would stay at zero if only user code were counted.
    in_kernel: bool,
}

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;

pub const COUNTERS: [Counter; 4] = [
    Counter { name: "page-faults", kind: SOFTWARE, config: 2, in_kernel: false },
    Counter { name: "context-switches", kind: SOFTWARE, config: 3, in_kernel: true },
    Counter { name: "cycles", kind: HARDWARE, config: 0, in_kernel: false },
    Counter { name: "instructions", kind: HARDWARE, config: 1, in_kernel: false },
];

/// The counters that have a bit in `mask`.
pub fn counters_in(mask: u32) -> impl Iterator<Item = Counter> {
    (0..).zip(COUNTERS).filter(move |(bit, _)| mask & 1 << bit != 0).map(|(_, counter)| counter)
}

/// Counters that are read together. Each descriptor comes with its event's id: the program may
/// close it and get the same number for a file of its own, which must be neither read nor closed.
pub struct CounterGroup(Vec<(RawFd, u64)>);

fn event_id(fd: RawFd) -> Option<u64> {
    const PERF_EVENT_IOC_ID: libc::c_ulong = 0x8008_2407;
    let mut id = 0u64;
    // SAFETY: the request writes one word, and nothing but a perf event knows it.
    (unsafe { libc::ioctl(fd, PERF_EVENT_IOC_ID, &raw mut id) } == 0).then_some(id)
}

impl CounterGroup {
    pub fn open(mask: u32) -> Result<Self, (Counter, io::Error)> {
        let mut group = Self(Vec::new());
        for counter in counters_in(mask) {
            let leader = group.0.first().map_or(-1, |(fd, _)| *fd);
            let fd = counter.open(leader).map_err(|error| (counter, error))?.into_raw_fd();
            group.0.push((fd, event_id(fd).unwrap_or(0)));
        }
        Ok(group)
    }

    /// The values, in `into`. `None` once the program has closed a descriptor.
    pub fn read<'a>(&self, into: &'a mut [u64; 1 + COUNTERS.len()]) -> Option<&'a [u64]> {
        let &(leader, _) = self.0.first().filter(|(fd, id)| event_id(*fd) == Some(*id))?;
        // SAFETY: the kernel writes no more than the size that it is given.
        let read = unsafe { libc::read(leader, into.as_mut_ptr().cast(), size_of_val(into)) };
        (read > 0 && into[0] == self.0.len() as u64).then(|| &into[1..=self.0.len()])
    }
}

impl Drop for CounterGroup {
    fn drop(&mut self) {
        for &(fd, _) in self.0.iter().filter(|(fd, id)| event_id(*fd) == Some(*id)) {
            // SAFETY: the id shows that the descriptor is still this group's.
            drop(unsafe { OwnedFd::from_raw_fd(fd) });
        }
    }
}

impl Counter {
    fn open(self, leader: RawFd) -> io::Result<OwnedFd> {
        const READ_AS_GROUP: u64 = 1 << 3;
        const EXCLUDE_KERNEL: u64 = 1 << 5;
        const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
        const CLOSE_ON_EXEC: u64 = 1 << 3;
        /// Out of the way of the numbers that the program expects to get.
        const FIRST_DESCRIPTOR: RawFd = 512;

        // The first, 64-byte version of `perf_event_attr`.
        let flags = EXCLUDE_HYPERVISOR | if self.in_kernel { 0 } else { EXCLUDE_KERNEL };
        let attributes =
            [u64::from(self.kind) | 64 << 32, self.config, 0, 0, READ_AS_GROUP, flags, 0, 0];
        // SAFETY: the attributes are as long as they say.
        let fd = unsafe {
            libc::syscall(libc::SYS_perf_event_open, &attributes, 0, -1, leader, CLOSE_ON_EXEC)
        };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new.
        let low = unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
        Ok(rustix::io::fcntl_dupfd_cloexec(&low, FIRST_DESCRIPTOR).unwrap_or(low))
    }
}
