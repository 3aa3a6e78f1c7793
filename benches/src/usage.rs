//! A process's own CPU time and memory, from Linux's `/proc`, and the size of its files.

use std::path::Path;

use anyhow::{Context, Result};

/// `/proc` counts time in hundredths of a second on every Linux.
const TICK_US: f64 = 10_000.0;

/// Microseconds of user and system time so far, over all threads.
pub fn cpu_us(pid: u32) -> Result<f64> {
    let stat = read(pid, "stat")?;
    // The program's name comes first, and may hold spaces.
    let fields = stat.rsplit_once(") ").context("an unknown form of /proc/PID/stat")?.1.split(' ');
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? * TICK_US)
}

/// The most memory that has been resident at once, in megabytes.
pub fn peak_mb(pid: u32) -> Result<f64> {
    megabytes(pid, "VmHWM:")
}

/// The memory that is resident now, in megabytes.
pub fn resident_mb(pid: u32) -> Result<f64> {
    megabytes(pid, "VmRSS:")
}

/// The size of all files under a folder, in megabytes. Those that vanish meanwhile count for nothing.
pub fn folder_mb(folder: &Path) -> f64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_file() => found.len() as f64 / (1024.0 * 1024.0),
        _ => folder_mb(&entry.path()),
    };
    folder.read_dir().into_iter().flatten().flatten().map(size).fold(0.0, |sum, size| sum + size)
}

fn megabytes(pid: u32, label: &str) -> Result<f64> {
    let status = read(pid, "status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(label)).context("the engine has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

fn read(pid: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{pid}/{file}");
    std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}; the benchmark needs Linux"))
}
