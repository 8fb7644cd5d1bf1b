//! Puts constants in the place of a copied function's parameters.

use crate::{
    Attributes, Block, Body, Cloner, Constant, Error, Known, Linkage, Module, Result, Signature, Symbol,
    SymbolKind, TypeKind, Value, verify,
};

/// Specializes a function that has been mapped into `destination`.
pub(super) fn bind(symbol: &mut Symbol, arguments: &[(u32, &Constant)], destination: &Module) -> Result<()> {
    let (types, name) = (destination.types(), symbol.name.clone());
    let refuse =
        |reason: String| Err(Error::Refused(format!("cannot fix the arguments of @{name}: {reason}")));
    let SymbolKind::Function(function) = &mut symbol.kind else { return Err(Error::NoBody(name)) };
    let (Some(body), Some(signature)) = (&function.body, types.signature(function.ty)) else {
        return Err(Error::NoBody(name));
    };
    let (body, attributes) = (body.load()?, &function.attributes);
    if body.labels().next().is_some() {
        return refuse("it takes the addresses of its blocks, which only the original can use".into());
    }
    if body.all_insts().any(|inst| body.must_reuse_frame(inst)) {
        return refuse("its `musttail` call needs the signature as it is".into());
    }
    for &(position, constant) in arguments {
        verify::constant(destination, &name, constant)?;
        let is_copied =
            [Known::ByVal, Known::InAlloca].iter().any(|&it| attributes.param(position as usize).has(it));
        match signature.params.get(position as usize) {
            None => return refuse(format!("it has no parameter {position}")),
            Some(&ty) if ty != constant.ty => {
                let (expected, found) = (types.display(ty), types.display(constant.ty));
                return refuse(format!("parameter {position} is {expected}, and the constant is {found}"));
            }
            Some(_) if is_copied => {
                return refuse(format!("parameter {position} is a copy that the call makes"));
            }
            Some(_) => {}
        }
    }

    let is_kept = |position: &u32| arguments.binary_search_by_key(position, |&(fixed, _)| fixed).is_err();
    let kept: Vec<u32> = (0..signature.params.len() as u32).filter(is_kept).collect();
    let params: Box<[_]> = kept.iter().map(|&position| signature.params[position as usize]).collect();
    let (mut copy, mut cloner) = (Body::new(params.clone()), Cloner::new(body));
    cloner.bind(Block::ENTRY, Block::ENTRY);
    kept.iter().zip(0..).for_each(|(&old, new)| cloner.bind(Value::param(old), Value::param(new)));
    for &(position, constant) in arguments {
        cloner.bind(Value::param(position), copy.constant(constant.clone()));
    }
    cloner.copy(&body.blocks().filter(|&block| !body.insts(block).is_empty()).collect::<Vec<_>>(), &mut copy);
    cloner.copy_identity(&mut copy);

    // `allocsize` names parameters by their positions.
    let own =
        attributes.function().iter().filter(|attribute| attribute.name != "allocsize").cloned().collect();
    let of_params = kept.iter().map(|&position| attributes.param(position as usize).clone());
    function.attributes = Attributes::new(own, attributes.result().clone(), of_params);
    function.ty = types.intern(TypeKind::Function(Signature { params, ..*signature }));
    function.body = Some(copy.into());
    // No other module has this function, so it is not one definition among equals.
    symbol.comdat = None;
    if !symbol.linkage.is_local() {
        symbol.linkage = Linkage::External;
    }
    Ok(())
}
