//! One key group's share of a delta. Its older records may wait in a scratch file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Section {
    /// Oldest first.
    pieces: Vec<Piece>,
    pieces_checksum: crc32fast::Hasher,
    /// The records after those of the pieces.
    pub tail: Vec<u8>,
}

#[derive(Clone, Debug)]
struct Piece {
    file: Arc<File>,
    start: u64,
    length: usize,
}

impl Section {
    pub fn of(records: &[u8]) -> Self {
        Self { tail: records.to_vec(), ..Self::default() }
    }

    pub fn len(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.length as u64).sum::<u64>() + self.tail.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.tail.is_empty()
    }

    pub fn records(&self) -> &[u8] {
        assert!(self.pieces.is_empty(), "a delta that has overflowed is only written");
        &self.tail
    }

    pub fn checksum(&self) -> u32 {
        let mut checksum = self.pieces_checksum.clone();
        checksum.update(&self.tail);
        checksum.finalize()
    }

    pub fn move_tail_to(&mut self, file: &Arc<File>) -> io::Result<()> {
        if !self.tail.is_empty() {
            let start = (&**file).seek(SeekFrom::End(0))?;
            (&**file).write_all(&self.tail)?;
            self.pieces_checksum.update(&self.tail);
            self.pieces.push(Piece { file: file.clone(), start, length: std::mem::take(&mut self.tail).len() });
        }
        Ok(())
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut bytes = Vec::new();
        for Piece { file, start, length } in &self.pieces {
            bytes.resize(*length, 0);
            (&**file).seek(SeekFrom::Start(*start))?;
            (&**file).read_exact(&mut bytes)?;
            out.write_all(&bytes)?;
        }
        out.write_all(&self.tail)
    }
}
