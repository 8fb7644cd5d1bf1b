//! The bitcode reader, on files that LLVM assembled from the text beside them.

use jit_host_ir::{ConstantKind, Module, Result, Types, verify};

const SYNTAX: &[u8] = include_bytes!("files/syntax.bc");
const DEBUG: &[u8] = include_bytes!("files/debug.bc");
const TYPED: &[u8] = include_bytes!("files/typed.bc");

fn open(bytes: &[u8]) -> Result<Module> {
    Module::read(&Types::new(), "test.bc", bytes)
}

#[test]
fn bitcode_gives_the_module_that_its_text_gives() {
    for (bitcode, text) in
        [(SYNTAX, include_str!("files/syntax.ll")), (TYPED, include_str!("files/typed.ll"))]
    {
        let types = Types::new();
        let (from_text, from_bitcode) =
            (Module::parse(&types, text).unwrap(), Module::read(&types, "b", bitcode).unwrap());
        assert_eq!(from_bitcode.to_text().unwrap(), from_text.to_text().unwrap());
        assert!(!from_bitcode.lacks_rich_debug_info);
        for (_, symbol) in from_text.symbols() {
            assert_eq!(
                from_bitcode[from_bitcode.find(&symbol.name).unwrap()].value_type(),
                symbol.value_type()
            );
        }
    }
}

#[test]
fn a_body_is_decoded_on_first_use_from_any_thread() {
    let module = open(SYNTAX).unwrap();
    let is_loaded =
        |id| module[id].as_function().and_then(|function| function.body.as_ref()?.loaded()).is_some();
    let wanted = module.find("integers").unwrap();
    assert!(!module.defined_functions().any(is_loaded));
    let sizes = std::thread::scope(|threads| {
        [(); 2]
            .map(|()| threads.spawn(|| module.body(wanted).unwrap().size()))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(sizes, [15; 2]);
    assert!(module.defined_functions().filter(|&id| is_loaded(id)).eq([wanted]));
}

#[test]
fn block_addresses_resolve_in_any_order() {
    for order in [["dispatch", "neighbour"], ["neighbour", "dispatch"]] {
        let module = open(SYNTAX).unwrap();
        let mut found = Vec::new();
        let constants = order.map(|name| module[module.find(name).unwrap()].constants().unwrap());
        for constant in constants.concat() {
            let ConstantKind::BlockAddress(function, label) = constant.kind else { continue };
            let body = module.body(function).unwrap();
            let (_, block) = body.labels().find(|(known, _)| *known == label).unwrap();
            found.push((body.name(block.into()).unwrap().as_str(), label.0));
        }
        found.sort_unstable();
        assert_eq!(found, [("only", 0), ("second", 1), ("third", 2)]);
    }
}

#[test]
fn source_lines_are_kept_and_the_rest_is_said_to_be_left_out() {
    let module = open(DEBUG).unwrap();
    assert!(module.lacks_rich_debug_info);
    let body = module.body(module.find("twice").unwrap()).unwrap();
    let places: Vec<_> =
        body.all_insts().map(|inst| body.details(inst).attachments.get("dbg").unwrap()).collect();
    let lines: Vec<_> = places.iter().map(|place| place.node().field("line").unwrap().as_u64()).collect();
    assert_eq!(lines, [Some(2), Some(2), Some(5)]);
    let file = places[0].child("scope").unwrap().child("file").unwrap();
    assert_eq!(file.node().field("filename").unwrap().as_bytes(), Some(&b"twice.c"[..]));
    assert_eq!(places[0].child("inlinedAt").unwrap().child("scope").as_ref(), body.attachments().get("dbg"));
}

#[test]
fn apples_wrapper_is_taken_off() {
    let header = [0x0b17_c0de, 0, 20, DEBUG.len() as u32, 7].map(u32::to_le_bytes);
    let wrapped = [header.as_flattened(), DEBUG, &[0; 12]].concat();
    assert_eq!(open(&wrapped).unwrap().to_string(), open(DEBUG).unwrap().to_string());
}

#[test]
fn every_truncation_is_refused_and_names_the_producer() {
    for length in 4..DEBUG.len() {
        let message = open(&DEBUG[..length]).unwrap_err().to_string();
        assert!(message.starts_with("test.bc: the file is truncated or corrupt"), "{message}");
        assert!(length < 64 || message.contains("LLVM22"), "{message}");
    }
}

#[test]
fn a_changed_bit_is_refused_or_gives_a_sound_module() {
    let mut refusals = Vec::new();
    // The producer's name lies in the first bytes, and every one of their bits is tried.
    for bit in (32..256).chain((256..8 * SYNTAX.len()).step_by(41)) {
        let mut bytes = SYNTAX.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        match open(&bytes).and_then(|module| module.load_bodies().map(|()| module)) {
            Ok(module) => module.symbols().for_each(|(id, _)| verify::symbol(&module, id).unwrap()),
            Err(error) => refusals.push(error.to_string()),
        }
    }
    assert!(refusals.iter().all(|message| message.contains("(bitcode from ")));
    for words in ["newer than LLVM 22's", "is unknown in the block of", "in @integers:"] {
        assert!(refusals.iter().any(|message| message.contains(words)), "none says {words}");
    }
}
