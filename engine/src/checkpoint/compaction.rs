//! Merges an operator's state files in the background, so that their number and size stay bounded.

use std::thread::JoinHandle;

use fail::fail_point;

use super::files::{Files, new_state_name};
use super::manifest::{Checkpoint, StateFile};
use super::merging::merge_for_writing;
use crate::cluster::Share;
use crate::{Error, Result};

const TOO_MANY_FILES: usize = 8;
const FEWEST_TO_MERGE: usize = 4;

pub struct Compaction {
    operator: String,
    inputs: std::ops::Range<usize>,
    output: String,
    job: JoinHandle<Result<StateFile>>,
}

impl Compaction {
    /// Starts on the operator with the most files, if it has too many.
    pub fn start(files: &Files, checkpoint: &Checkpoint) -> Option<Self> {
        let (operator, saved) = checkpoint.operators.iter().max_by_key(|(_, saved)| saved.files.len())?;
        let first = first_to_merge(&saved.files)?;
        let (files, inputs, output) = (files.clone(), saved.files[first..].to_vec(), new_state_name());
        let name = output.clone();
        let job = std::thread::spawn(move || {
            let merged = merge_for_writing(&files, &inputs, Share::WHOLE, first > 0)?;
            fail_point!("compaction.merged");
            files.write_state(name, &merged)
        });
        Some(Self { operator: operator.clone(), inputs: first..saved.files.len(), output, job })
    }

    /// The name of the merged file, which no manifest has yet.
    pub fn output(&self) -> &str {
        &self.output
    }

    pub fn is_finished(&self) -> bool {
        self.job.is_finished()
    }

    /// Waits for the merged file and puts it in place of its inputs. Files are only ever added behind those.
    pub fn apply(self, checkpoint: &mut Checkpoint) -> Result<()> {
        let merged = self.job.join().map_err(Error::from_panic)??;
        fail_point!("compaction.written");
        if let Some(saved) = checkpoint.operators.get_mut(&self.operator) {
            saved.files.splice(self.inputs, [merged]);
        }
        Ok(())
    }
}

/// The newest files are merged, back to one that dwarfs them. So a large base is rewritten only once it has doubled.
fn first_to_merge(files: &[StateFile]) -> Option<usize> {
    if files.len() < TOO_MANY_FILES {
        return None;
    }
    let bytes_from = |first: usize| files[first..].iter().map(|file| file.bytes).sum::<u64>();
    let dwarfs_the_rest = |&index: &usize| files[index].bytes > bytes_from(index + 1);
    Some((0..files.len() - FEWEST_TO_MERGE).rfind(dwarfs_the_rest).map_or(0, |index| index + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(sizes: &[u64]) -> Option<usize> {
        first_to_merge(&sizes.iter().map(|&bytes| StateFile { name: String::new(), bytes }).collect::<Vec<_>>())
    }

    #[test]
    fn a_large_base_is_left_alone_until_the_changes_match_it() {
        assert_eq!(first(&[1, 1, 1]), None);
        assert_eq!(first(&[100, 1, 1, 1, 1, 1, 1, 1]), Some(1));
        assert_eq!(first(&[100, 30, 20, 10, 10, 10, 10, 10]), Some(0));
    }
}
