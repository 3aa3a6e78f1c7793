//! Gives each flow a checkpoint folder, local or in an object store, that is its own.

use std::path::{Component, Path, PathBuf};

use swiftwater_engine::{Error, Location, Result};

use super::{CHECKPOINT_LOCATION, Flow, Pipeline, both};

const MAX_NAME_BYTES: usize = 200;

impl Pipeline {
    /// `None` if the flow keeps no checkpoint. Of two flows that collide, the later one is blamed.
    pub(super) fn checkpoint_folder(&self, flow: &Flow) -> Result<Option<Location>> {
        let (folder, ()) = both(self.folder_of(flow), check_name(&flow.name, "a checkpoint folder"))?;
        if let Some(ours) = folder.as_ref().filter(|_| !self.tables.is_empty())
            && let tables = spelled_once(self.tables_folder()?)?
            && (ours.contains(&tables) || tables.contains(ours))
        {
            return Err(Error::invalid(format!("its checkpoint in {ours} overlaps the pipeline's tables in {tables}"))
                .with_help("give the flow another name, or its sink another `checkpointLocation`"));
        }
        for earlier in self.flows.iter().take_while(|other| !std::ptr::eq(*other, flow)) {
            // Some file systems ignore case.
            if earlier.name.eq_ignore_ascii_case(&flow.name) {
                return Err(Error::invalid(format!("there is already a flow named `{}`", earlier.name)));
            }
            if let (Some(ours), Ok(Some(theirs))) = (&folder, self.folder_of(earlier))
                && (ours.contains(&theirs) || theirs.contains(ours))
            {
                let message = format!("its checkpoint in {ours} overlaps that of flow `{}`", earlier.name);
                return Err(Error::invalid(message)
                    .with_help("give each flow a sink with its own `checkpointLocation`, or leave that to `storage`")
                    .for_option(CHECKPOINT_LOCATION));
            }
        }
        Ok(folder)
    }

    fn folder_of(&self, flow: &Flow) -> Result<Option<Location>> {
        let storage = self.storage.as_ref().map(|storage| Location::parse("storage", storage)).transpose()?;
        let own = self.sinks.get(&flow.target).and_then(|target| target.checkpoint_location.clone());
        own.or_else(|| Some(storage?.join(&flow.name))).map(spelled_once).transpose()
    }
}

fn spelled_once(location: Location) -> Result<Location> {
    match location {
        Location::Folder(folder) => resolve(&folder).map(Location::Folder),
        other => Ok(other),
    }
}

pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

pub fn check_name(name: &str, of: &str) -> Result<()> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('.') && name.chars().all(is_name_character) {
        return Ok(());
    }
    Err(Error::invalid(format!("this name cannot be that of {of}")).with_help(format!(
        "use up to {MAX_NAME_BYTES} of the letters a-z and A-Z, digits, `_`, `-` and `.`, with no `.` first"
    )))
}

/// One spelling for a folder that may not exist yet: absolute, with links followed and no `..`.
fn resolve(folder: &Path) -> Result<PathBuf> {
    let unusable = |cause: String| Error::invalid(format!("cannot keep a checkpoint in {}: {cause}", folder.display()));
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(folder).map_err(|cause| unusable(cause.to_string()))?.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        resolved = resolved.canonicalize().unwrap_or(resolved);
        if resolved.exists() && !resolved.is_dir() {
            return Err(unusable(format!("{} is not a folder", resolved.display())));
        }
    }
    Ok(resolved)
}
