//! Checkpoints that an earlier release wrote. The files in `tests/fixtures` are never written again.

use std::fs;
use std::path::Path;

use super::*;

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

#[tokio::test]
async fn every_operator_goes_on_from_a_checkpoint_of_format_1() -> Result<()> {
    let more = || [json!({"k": "x", "v": 7, "ts": 6}), json!({"k": "z", "v": 2, "ts": 62})];
    for (number, (name, release)) in (1..).zip(every_kind()) {
        let (mut fresh, mut upgraded) = (fed(release.pipeline()?).await?, fed(release.pipeline()?).await?);
        upgraded.stop().await?;
        let folder = upgraded.storage().join("flow");
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/format-1/{number}-{name}"));
        fs::remove_dir_all(&folder).unwrap();
        copy_folder(&fixture, &folder);
        upgraded.restart().await?;

        for test in [&mut fresh, &mut upgraded] {
            test.push("input", more()).await?;
        }
        assert_eq!(table(&upgraded, name).await?, table(&fresh, name).await?, "{name}");
    }
    Ok(())
}
