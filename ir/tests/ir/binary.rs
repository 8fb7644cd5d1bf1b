//! The `.jhm` form.

use std::collections::HashMap;
use std::ops::Range;

use jit_host_ir::{Module, Result, Types, mover};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::samples::{EVERYTHING, assert_has, assert_is, packed, parse};

const FORMAT_1: &[u8] = include_bytes!("files/format1.jhm");
/// Its `@described` has a prepared body, which is a copy of the other.
const FORMAT_2: &[u8] = include_bytes!("files/format2.jhm");

fn read_whole(bytes: &[u8]) -> Result<Module> {
    let module = Module::read(&Types::new(), "test.jhm", bytes)?;
    module.load_bodies().map(|()| module)
}

/// The file holds every tag and flag of the format, so this fails if any changes its meaning.
#[test]
fn a_file_of_format_1_still_opens() {
    assert_eq!(FORMAT_1[8..12], [1, 0, 0, 0]);
    assert_is(&read_whole(FORMAT_1).unwrap(), EVERYTHING);
}

#[test]
fn a_file_of_format_2_still_opens() {
    assert_eq!(FORMAT_2[8..12], [2, 0, 0, 0]);
    let mut module = read_whole(FORMAT_2).unwrap();
    assert_is(&module, EVERYTHING);
    let prepared = |name| module[module.find(name).unwrap()].as_function()?.body.as_ref()?.prepared();
    assert!(prepared("jumps").is_none());
    module.set_body(module.find("described").unwrap(), prepared("described").unwrap().unwrap()).unwrap();
    assert_is(&module, EVERYTHING);
}

#[test]
fn the_number_of_labels_is_known_without_decoding() {
    let bytes = Module::parse(&Types::new(), EVERYTHING).unwrap().to_bytes().unwrap();
    for (file, is_told) in [(&*bytes, true), (FORMAT_1, false)] {
        let module = Module::read(&Types::new(), "test.jhm", file).unwrap();
        let body = module[module.find("jumps").unwrap()].as_function().unwrap().body.as_ref().unwrap();
        let bound = body.label_bound().unwrap();
        assert_eq!(body.loaded().is_none(), is_told);
        assert_eq!((bound, bound > 0), (body.load().unwrap().labels().count() as u64, true));
    }
}

#[test]
fn verifying_finds_damage_in_a_prepared_body() {
    let mut bytes = FORMAT_2.to_vec();
    *bytes.last_mut().unwrap() ^= 1;
    let error = jit_host_ir::verify::module(&read_whole(&bytes).unwrap()).unwrap_err();
    assert_has(error, "damaged in the body of @described");
}

#[test]
fn packing_keeps_everything_and_always_gives_the_same_bytes() {
    let module = parse(&Types::new(), EVERYTHING);
    let reloaded = packed(&module, &Types::new());
    assert_is(&reloaded, EVERYTHING);
    assert_eq!(module.to_bytes().unwrap(), parse(&Types::new(), EVERYTHING).to_bytes().unwrap());
    assert_eq!(reloaded.unit(), module.unit());
    assert!(reloaded.lookup(Some(module.unit()), "labels").is_some());
}

#[test]
fn metadata_that_only_a_definition_itself_names_is_saved() {
    let text = "define void @f() !prof !0 { ret void }\n!0 = !{!\"function_entry_count\", i64 3}";
    assert_is(&packed(&parse(&Types::new(), text), &Types::new()), text);
}

#[test]
fn a_body_is_read_only_when_it_is_used() {
    let mut bytes = FORMAT_1.to_vec();
    *bytes.last_mut().unwrap() ^= 1;
    let module = Module::read(&Types::new(), "test.jhm", &bytes).unwrap();
    let body = |name| module.body(module.find(name).unwrap());
    assert_eq!(body("jumps").unwrap().size(), 7);
    let error = "test.jhm: the file is damaged in the body of @described: the checksum does not match";
    assert_eq!(body("described").unwrap_err().to_string(), error);
    assert_eq!(module.to_text().unwrap_err().to_string(), error);
    assert_has(&module, &format!("; {error}\ndeclare void @described"));
}

#[test]
fn every_truncation_and_every_altered_byte_is_an_error() {
    for position in 1..FORMAT_1.len() {
        assert_has(read_whole(&FORMAT_1[..position]).unwrap_err(), "the file is truncated");
        let mut altered = FORMAT_1.to_vec();
        altered[position] ^= 0x10;
        assert_has(read_whole(&altered).unwrap_err(), "test.jhm:");
    }
    assert_has(read_whole(&[FORMAT_1, b"more"].concat()).unwrap_err(), "its header says");
}

/// Makes a changed copy of the file pass its checksums. Each part is found by the checksum that it had.
fn resealer() -> impl Fn(&mut [u8]) {
    const INDEX: usize = 36;
    let index_end = INDEX + u64::from_le_bytes(FORMAT_1[20..28].try_into().unwrap()) as usize;
    let sum = move |file: &[u8], chunk: &Range<usize>| {
        xxh3_64_with_seed(&file[chunk.clone()], (chunk.start - index_end) as u64).to_le_bytes()
    };
    let words: HashMap<&[u8], usize> = FORMAT_1[..index_end].windows(8).zip(0..).collect();
    let (mut chunks, mut start) = (Vec::new(), index_end);
    for end in index_end..=FORMAT_1.len() {
        if let Some(&place) = words.get(&sum(FORMAT_1, &(start..end))[..]) {
            chunks.push((std::mem::replace(&mut start, end)..end, place));
        }
    }
    move |file| {
        for (chunk, place) in &chunks {
            let sum = sum(file, chunk);
            file[*place..][..8].copy_from_slice(&sum);
        }
        let sum = xxh3_64_with_seed(&file[INDEX..index_end], file.len() as u64);
        file[28..INDEX].copy_from_slice(&sum.to_le_bytes());
    }
}

#[test]
fn an_altered_file_with_true_checksums_is_refused_or_sound() {
    let (reseal, mut random, mut refusals) = (resealer(), fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..1000 {
        let mut file = FORMAT_1.to_vec();
        file[random.usize(36..FORMAT_1.len())] ^= 1 << random.u8(..8);
        reseal(&mut file);
        match read_whole(&file) {
            Ok(module) => assert_eq!(packed(&module, &Types::new()).to_string(), module.to_string()),
            Err(error) => refusals.push(error.to_string()),
        }
    }
    for words in ["leads outside its table", "does not know", "cannot take", "does not exist"] {
        assert!(refusals.iter().any(|message| message.contains(words)), "none says {words}");
    }
}

#[test]
fn a_newer_format_says_so() {
    let mut bytes = FORMAT_1.to_vec();
    bytes[8] = 3;
    assert_has(read_whole(&bytes).unwrap_err(), "of format 3, and this release reads up to format 2");
}

#[test]
fn saving_replaces_a_file_whole_or_not_at_all() {
    let (folder, types) = (tempfile::tempdir().unwrap(), Types::new());
    let (everything, small) = (parse(&types, EVERYTHING), parse(&types, "@g = global i8 1"));
    for name in ["module.jhm", "module.ll"] {
        let path = folder.path().join(name);
        everything.save(&path).unwrap();
        let opened = Module::open(&types, &path).unwrap();
        small.save(&path).unwrap();
        assert_is(&opened, EVERYTHING);
        assert_is(&Module::open(&types, &path).unwrap(), "@g = global i8 1");
    }
    assert_has(small.save(folder.path().join("module.bc")).unwrap_err(), "must end in .ll for text or .jhm");
    assert_has(small.save(folder.path().join("missing/module.ll")).unwrap_err(), "cannot write");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2, "no draft is left behind");
}

/// Equal named types are one handle in any order of loading.
#[test]
fn files_saved_apart_share_their_types_in_any_order_and_thread() {
    let file = |index| {
        let text = format!(
            "%own = type {{ [{index} x i8] }}\n%s = type {{ i32, ptr }}\n@own{index} = global %own undef\n@g = weak global %s undef"
        );
        parse(&Types::new(), &text).to_bytes().unwrap()
    };
    let (files, types) = ((0..8).map(file).collect::<Vec<_>>(), Types::new());
    let modules: Vec<Module> = std::thread::scope(|scope| {
        let readers: Vec<_> =
            files.iter().rev().map(|bytes| scope.spawn(|| Module::read(&types, "", bytes))).collect();
        readers.into_iter().map(|reader| reader.join().unwrap().unwrap()).collect()
    });
    let shared = |module: &Module| module[module.find("g").unwrap()].value_type();
    assert!(modules.iter().all(|module| shared(module) == shared(&modules[0])));
    assert_eq!(mover::link(&modules).unwrap().to_string().matches("%s").count(), 2);
}

#[test]
fn a_file_may_be_rewritten_once_it_is_open() {
    let text: String = (0..5000).map(|n| format!("define i32 @f{n}() {{ ret i32 {n} }}\n")).collect();
    let (types, folder) = (Types::new(), tempfile::tempdir().unwrap());
    let path = folder.path().join("many.jhm");
    Module::parse(&types, &text).unwrap().save(&path).unwrap();
    let module = Module::open(&types, &path).unwrap();
    std::fs::write(&path, "").unwrap();
    assert!(module.to_text().unwrap().contains("ret i32 4999"));
}
