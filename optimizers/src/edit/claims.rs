//! Decides which flags, metadata and attributes of an instruction stay true when a pass moves it, copies it
//! or lets it stand for another. No pass decides that for itself, and what is not listed here is dropped.
//!
//! An instruction that a pass builds anew starts with no claims at all.

use std::sync::Arc;

use jit_host_ir::{
    AttributeSet, Attributes, Body, Details, Effects, Flags, Inlined, InlinedCall, Inst, Intrinsic, Known,
    Metadata, Name, Op, Origin, Place,
};

/// What has happened to an instruction. Its operands have the values that they had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It runs elsewhere, or as one of several copies, but only when the original would have.
    Moved,
    /// It may now run when the original would not have. Its result is then unused.
    Speculated,
    /// It stays, and also gives the result of this other instruction, which goes.
    StandsFor(Inst),
}

/// What a kind of metadata or an attribute is about.
#[derive(Clone, Copy)]
enum Claim {
    /// Where the instruction comes from, or how it is called. It says nothing of values.
    Identity,
    /// A value, which is poison if the claim is false. That harms only those who use it.
    Value,
    /// Each run of the instruction, which is undefined behaviour if the claim is false.
    Run,
    /// Anything else, such as the scope or the loop around it.
    Surroundings,
}

impl Claim {
    fn of_metadata(kind: &str) -> Self {
        match kind {
            "dbg" => Self::Identity,
            "range" | "nonnull" | "align" | "fpmath" => Self::Value,
            "tbaa" | "tbaa.struct" | "invariant.load" | "noundef" | "nontemporal" | "prof" => Self::Run,
            _ => Self::Surroundings,
        }
    }

    /// For an attribute of an argument or a result. The others say how it is passed or what the callee does.
    fn of_attribute(name: &str) -> Self {
        match name {
            "range" | "nonnull" | "align" | "nofpclass" => Self::Value,
            "noundef" | "dereferenceable" | "dereferenceable_or_null" => Self::Run,
            _ => Self::Identity,
        }
    }

    /// `is_shared` tells whether the instruction that goes makes the same claim.
    fn survives(self, fate: Fate, is_shared: impl FnOnce(Inst) -> bool) -> bool {
        match (self, fate) {
            (Self::Identity, _) | (Self::Value, Fate::Moved | Fate::Speculated) => true,
            (Self::Run, _) => fate != Fate::Speculated,
            (Self::Value | Self::Surroundings, Fate::StandsFor(other)) => is_shared(other),
            (Self::Surroundings, _) => false,
        }
    }
}

/// Drops the claims of an instruction that its fate may have made false.
#[inline]
pub(crate) fn revise_claims(body: &mut Body, inst: Inst, fate: Fate) {
    // Flags that promise are claims about the value.
    if let Fate::StandsFor(other) = fate {
        let shared = body[other].flags;
        body[inst].flags &= shared | !Flags::PROMISES;
    }
    let details = body.details(inst);
    if (!details.attachments.is_empty() || fate != Fate::Moved && !details.attributes.is_empty())
        && let Some(revised) = revised(body, inst, fate)
    {
        body[inst].details = body.add_details(revised);
    }
}

/// Drops the alias scopes of a body that declares any. Passes neither keep those declarations, nor make new
/// scopes for the copies of one.
pub(crate) fn forget_scopes(body: &mut Body) {
    if body.all_insts().any(|inst| body[inst].op == Op::Intrinsic(Intrinsic::NoAliasScopeDecl)) {
        let is_access = |&inst: &Inst| body.effects(inst).intersects(Effects::COPY);
        for access in body.all_insts().filter(is_access).collect::<Vec<_>>() {
            revise_claims(body, access, Fate::Moved);
        }
    }
}

/// The details of an instruction once it is inlined by a call with this source location.
pub(crate) fn inlined_details(
    details: &Details,
    call: &Arc<InlinedCall>,
    location: Option<&Metadata>,
) -> Details {
    let travels = |(kind, _): &&(Name, Metadata)| {
        kind != "dbg" && Claim::of_metadata(kind).survives(Fate::Moved, |_| false)
    };
    let location = location.map(|node| (Name::new_static("dbg"), node.clone()));
    let attachments =
        location.into_iter().chain(details.attachments.iter().filter(travels).cloned()).collect();
    let origin = match details.place().unwrap_or_default() {
        Place { origin: Origin::Handover, .. } => Origin::Handover,
        place => Origin::Inlined(Arc::new(Inlined { call: Arc::clone(call), place })),
    };
    Details { attachments, origin, ..details.clone() }
}

/// The details that survive, unless all do.
fn revised(body: &Body, inst: Inst, fate: Fate) -> Option<Details> {
    let details = body.details(inst);
    let attachments = details.attachments.iter().filter(|(kind, node)| {
        let is_shared = |other| body.details(other).attachments.get(kind) == Some(node);
        Claim::of_metadata(kind).survives(fate, is_shared)
    });
    let attributes = revised_attributes(body, &details.attributes, fate);
    let changes = attributes.is_some() || attachments.clone().count() < details.attachments.iter().len();
    changes.then(|| Details {
        attachments: attachments.cloned().collect(),
        attributes: attributes.unwrap_or_else(|| details.attributes.clone()),
        ..details.clone()
    })
}

fn revised_attributes(body: &Body, attributes: &Attributes, fate: Fate) -> Option<Attributes> {
    if attributes.is_empty() || fate == Fate::Moved {
        return None;
    }
    let revise = |set_of: &dyn Fn(&Attributes) -> &AttributeSet| -> AttributeSet {
        let set = set_of(attributes);
        let kept = set.iter().filter(|&attribute| {
            let is_shared =
                |other| set_of(&body.details(other).attributes).iter().any(|same| same == attribute);
            // The alignment of a copy is part of how it is passed.
            set.has(Known::ByVal) || Claim::of_attribute(&attribute.name).survives(fate, is_shared)
        });
        kept.cloned().collect()
    };
    let params = (0..attributes.params().len()).map(|at| revise(&|all| all.param(at)));
    let revised = Attributes::new(attributes.function().clone(), revise(&|all| all.result()), params);
    (revised != *attributes).then_some(revised)
}
