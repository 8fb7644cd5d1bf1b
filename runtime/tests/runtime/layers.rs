//! The runtime's folders are layers, and each imports only those below it.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 7] = ["sys", "process", "code", "program", "operations", "tiering", "api"];

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The lines of a file, so many modules below the root, that reach anything but these layers.
fn upward_lines<'a>(source: &'a str, depth: usize, allowed: &[&str]) -> Vec<&'a str> {
    let to_root = "super::".repeat(depth);
    let reaches_up = |line: &&str| {
        let mut paths = line.split("crate::").skip(1);
        line.contains(&to_root) || paths.any(|path| !allowed.iter().any(|layer| is_in(path, layer)))
    };
    source.lines().filter(|line| !line.trim_start().starts_with("//")).filter(reaches_up).collect()
}

fn is_in(path: &str, layer: &str) -> bool {
    path.strip_prefix(layer).is_some_and(|rest| rest.starts_with([':', ';']))
}

#[test]
fn no_import_points_upwards() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files_in(&root).into_iter().filter(|file| *file != root.join("lib.rs")) {
        let path = file.strip_prefix(&root).unwrap();
        let level = LAYERS.iter().position(|layer| path.starts_with(layer));
        let level = level.unwrap_or_else(|| panic!("{path:?} is in no layer"));
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let source = fs::read_to_string(&file).unwrap();
        assert_eq!(upward_lines(&source, depth, &LAYERS[..=level]), [""; 0], "in {path:?}");
    }
}

#[test]
fn every_way_upwards_is_noticed() {
    for line in
        ["use crate::api::Host;", "use crate::Host;", "use crate::{code, api};", "super::super::api::f()"]
    {
        assert_eq!(upward_lines(line, 2, &LAYERS[..3]), [line]);
    }
    assert!(upward_lines("use crate::code::Engine;\nuse super::Entry;", 2, &LAYERS[..3]).is_empty());
}

#[test]
fn only_the_store_takes_the_programs_lock() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in
        ["program", "operations", "tiering", "api"].iter().flat_map(|layer| files_in(&root.join(layer)))
    {
        let source = fs::read_to_string(&file).unwrap();
        assert_eq!(
            source.contains("RwLock") || source.contains("Mutex"),
            file.ends_with("store.rs"),
            "{file:?}"
        );
    }
}
