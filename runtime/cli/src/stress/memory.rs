//! The process's memory, as the kernel sees it.

use std::fs;

use crate::Result;

pub struct Memory {
    pub resident: u64,
    pub mappings: usize,
    pub writable_code: Option<String>,
}

impl Memory {
    pub fn now() -> Result<Self> {
        let (status, maps) =
            (fs::read_to_string("/proc/self/status")?, fs::read_to_string("/proc/self/maps")?);
        let kibibytes = status.split_whitespace().skip_while(|&word| word != "VmRSS:").nth(1);
        let is_writable_code =
            |line: &&str| line.split(' ').nth(1).is_some_and(|access| access.contains("wx"));
        Ok(Self {
            resident: kibibytes.unwrap_or_default().parse::<u64>()? << 10,
            mappings: maps.lines().count(),
            writable_code: maps.lines().find(is_writable_code).map(String::from),
        })
    }
}
