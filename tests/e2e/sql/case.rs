//! Reads the files in `tests/cases`.

use std::fs;
use std::path::Path;

const SETTINGS: [&str; 8] = ["key", "mode", "partitions", "batch", "bad rows", "plan", "before", "refused"];

pub struct Case {
    pub name: String,
    pub sql: String,
    settings: Vec<(String, String)>,
}

impl Case {
    pub fn all() -> Vec<Case> {
        let files = read_files("", "sql");
        files
            .iter()
            .flat_map(|(file, text)| text.split("-- case:").skip(1).map(move |text| Case::parse(file, text)))
            .collect()
    }

    fn parse(file: &str, text: &str) -> Case {
        let (name, rest) = text.split_once('\n').expect("a case has a query");
        let mut case = Case { name: format!("{file}:{name}"), sql: String::new(), settings: Vec::new() };
        for line in rest.lines() {
            match line.strip_prefix("-- ").and_then(|setting| setting.split_once(':')) {
                Some((setting, value)) => {
                    assert!(SETTINGS.contains(&setting), "{}: `{setting}` is no setting", case.name);
                    case.settings.push((setting.to_owned(), value.trim().to_owned()));
                }
                None => case.sql.extend([line, "\n"]),
            }
        }
        case
    }

    pub fn each(&self, setting: &'static str) -> impl Iterator<Item = &str> {
        self.settings.iter().filter(move |(name, _)| name == setting).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, setting: &'static str) -> Option<&str> {
        self.each(setting).next()
    }

    pub fn number(&self, setting: &'static str, default: usize) -> usize {
        self.get(setting).map_or(default, |number| number.parse().expect("the setting is a number"))
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.sql.contains(name) || self.settings.iter().any(|(_, value)| value.contains(name))
    }
}

/// The name and text of each file, in the order of their names.
pub fn read_files(folder: &str, extension: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases").join(folder);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| (path.file_stem().unwrap().display().to_string(), fs::read_to_string(path).unwrap());
    let mut files: Vec<_> =
        paths.filter(|path| path.extension() == Some(extension.as_ref())).map(|path| read(&path)).collect();
    files.sort();
    files
}
