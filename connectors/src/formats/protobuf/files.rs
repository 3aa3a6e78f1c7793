//! `.proto` files, found and compiled.

use std::collections::HashSet;
use std::path::Path;

use prost_reflect::FileDescriptor;
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};
use swiftwater_engine::{Error, Result};

use super::known;
use crate::formats::read_text;
use crate::formats::registry::{Document, SchemaText};

/// The file and those that it imports, which are found from its folder.
pub(super) fn load(path: &Path) -> Result<Vec<Document>> {
    let (folder, name) = (path.parent().unwrap_or(Path::new("")), path.file_name().unwrap_or_default());
    let mut documents = Vec::new();
    add(folder, &name.to_string_lossy(), &mut HashSet::new(), &mut documents)?;
    Ok(documents)
}

fn add(folder: &Path, name: &str, seen: &mut HashSet<String>, documents: &mut Vec<Document>) -> Result<()> {
    if !seen.insert(name.to_owned()) {
        return Ok(());
    }
    let text = read_text(&folder.join(name))?;
    let mut references = File::from_source(name, &text).map_err(mistake)?.file_descriptor_proto().dependency.clone();
    references.retain(|import| GoogleFileResolver::new().open_file(import).is_err());
    references.iter().try_for_each(|import| add(folder, import, seen, documents))?;
    documents.push(Document { name: name.to_owned(), text, references });
    Ok(())
}

pub(super) fn compile(schema: &SchemaText) -> Result<FileDescriptor> {
    let (name, mut compiler) = (&schema.main().name, Compiler::with_file_resolver(Documents(schema.documents.clone())));
    let pool = compiler.open_file(name).map_err(mistake)?.descriptor_pool();
    pool.get_file_by_name(name).ok_or_else(|| Error::internal(format!("`{name}` was compiled under another name")))
}

/// Never looks at the disk, whatever a registry's schema imports.
struct Documents(Vec<Document>);

impl FileResolver for Documents {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        GoogleFileResolver::new().open_file(name).or_else(|missing| {
            let given = self.0.iter().find(|document| document.name == name).map(|document| document.text.clone());
            File::from_source(name, &given.or_else(|| known::text_of(name)).ok_or(missing)?)
        })
    }
}

/// `Debug` is the form that has the file and the line.
fn mistake(error: protox::Error) -> Error {
    Error::invalid(format!("{error:?}"))
}
