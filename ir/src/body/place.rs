//! Where an instruction comes from: its source line, and the calls that were inlined to bring it here.
//!
//! LLVM says both in a `DILocation`, which needs debug information in caller and callee alike, and does not know
//! their symbols. So an inlined instruction's `!dbg` is that of the outermost call, and the rest is its [`Origin`].

use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Details;
use crate::metadata::{Node, Operand};
use crate::{Attachments, Metadata, Name};

/// Metadata may have cycles, so no chain of scopes or calls is followed further.
const LONGEST_CHAIN: usize = 1000;

/// How an instruction came into its function. Like a block's frequency, it is neither printed nor saved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Origin {
    /// It is the function's own.
    #[default]
    Own,
    /// It was inlined.
    Inlined(Arc<Inlined>),
    /// It calls code that takes over its function's work, and that of every call inlined around it.
    Handover,
    /// It is a call in which a collection may happen. Only a body that is about to be compiled has this, or the next.
    Safepoint(Arc<Safepoint>),
    /// It is the `alloca` of the *record* in which its function keeps references during such calls.
    Roots,
}

/// Where a frame's references are during one call, by offsets in its [record](Origin::Roots).
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Safepoint {
    /// Each holds a reference.
    pub slots: Box<[u32]>,
    /// The function's `alloca`s that hold references.
    pub locals: Arc<[RootedLocal]>,
    /// Whether the callee gets or gives references. Only JIT code keeps those where a collector finds them.
    pub passes_references: bool,
    /// How the call came into its function.
    pub origin: Origin,
}

/// An `alloca` that holds references, as an array.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct RootedLocal {
    /// Where the record has two words: its address and its number of elements.
    pub slot: u32,
    /// The bytes of an element.
    pub stride: u32,
    /// Where an element has references.
    pub offsets: Box<[u32]>,
}

/// An instruction of a callee that was inlined.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Inlined {
    /// The call, which all of the callee's instructions share.
    pub call: Arc<InlinedCall>,
    /// Where the instruction was in the callee.
    pub place: Place,
}

/// A call that was replaced with its callee's body.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct InlinedCall {
    /// The callee's symbol.
    pub callee: Name,
    /// How the call itself came into the function.
    pub origin: Origin,
}

/// All that is known of where an instruction comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// Its `!dbg`.
    pub location: Option<Metadata>,
    /// How it came into its function.
    pub origin: Origin,
}

/// A call that is under way at a [`Place`], and how far it has got.
#[derive(Clone, Debug)]
pub struct Position {
    /// The function that was inlined, or nothing for the one that holds the instruction.
    pub inlined: Option<Name>,
    /// Its `DILocation`.
    pub location: Option<Metadata>,
}

/// All that a backtrace shows of a [`Place`], as plain data.
#[derive(Hash)]
pub struct Steps {
    /// Whether its origin is a [handover](Origin::Handover).
    pub hands_over: bool,
    /// For each [`Position`]: the inlined function, the file and the directory, and the line. What is unknown is empty or 0.
    pub steps: Vec<([Name; 3], u32)>,
}

impl From<Steps> for Place {
    fn from(Steps { hands_over, steps }: Steps) -> Self {
        let node = |kind, fields: Vec<(&str, Operand)>| {
            let (labels, operands): (Vec<_>, Vec<_>) =
                fields.into_iter().map(|(label, it)| (Name::new(label), it)).unzip();
            Metadata::new(Node {
                kind: Name::new_static(kind),
                distinct: false,
                labels: Some(labels.into()),
                operands: operands.into(),
            })
        };
        let string = |text: &Name| Operand::String(text.as_bytes().into());
        let (mut place, mut callee) = (Self::default(), None);
        for ([function, file, directory], line) in steps.into_iter().rev() {
            let file = node("DIFile", vec![("filename", string(&file)), ("directory", string(&directory))]);
            let scope = node("DISubprogram", vec![("file", Operand::Foreign(file))]);
            let location = node(
                "DILocation",
                vec![("line", Operand::Number(line.into())), ("scope", Operand::Foreign(scope))],
            );
            let origin = callee.replace(function).map_or(Origin::Own, |callee| {
                Origin::Inlined(Arc::new(Inlined {
                    call: Arc::new(InlinedCall { callee, origin: Origin::Own }),
                    place,
                }))
            });
            place = Self { location: Some(location), origin };
        }
        if hands_over { Self { origin: Origin::Handover, ..place } } else { place }
    }
}

impl Details {
    /// Where an instruction with these details comes from, unless nothing is known.
    #[inline]
    pub fn place(&self) -> Option<Place> {
        let location = self.attachments.get("dbg");
        (location.is_some() || !matches!(self.origin, Origin::Own))
            .then(|| Place { location: location.cloned(), origin: self.origin.clone() })
    }
}

impl From<Place> for Details {
    fn from(Place { location, origin }: Place) -> Self {
        let attachments = location.map(|node| Attachments::from((Name::new_static("dbg"), node)));
        Self { attachments: attachments.unwrap_or_default(), origin, ..Self::default() }
    }
}

impl Place {
    /// The calls that are under way here, the outermost first. Those that LLVM has inlined are among them.
    pub fn positions(&self) -> Vec<Position> {
        let mut positions = Vec::new();
        self.visit_positions(&mut |position| positions.push(position));
        positions.reverse();
        positions
    }

    /// Visits the same, the innermost first.
    pub fn visit_positions(&self, visit: &mut impl FnMut(Position)) {
        self.visit_as(None, visit);
    }

    /// All that a backtrace shows of it.
    pub fn steps(&self) -> Steps {
        let step = |position: Position| {
            let directory = position.file_node().and_then(|file| text(&file, "directory"));
            let names = [position.inlined.clone(), position.file(), directory];
            (names.map(Option::unwrap_or_default), position.line().unwrap_or(0))
        };
        Steps {
            hands_over: self.origin.is_handover(),
            steps: self.positions().into_iter().map(step).collect(),
        }
    }

    /// `inlined` names the function that this place is in.
    fn visit_as(&self, inlined: Option<&Name>, visit: &mut impl FnMut(Position)) {
        let mut origin = &self.origin;
        while let Origin::Inlined(callee) = origin.proper() {
            callee.place.visit_as(Some(&callee.call.callee), visit);
            origin = &callee.call.origin;
        }
        let mut location = self.location.clone();
        for _ in 1..LONGEST_CHAIN {
            let Some(call) = location.as_ref().and_then(|node| node.child("inlinedAt")) else { break };
            let function = location.as_ref().and_then(function_of).unwrap_or_default();
            visit(Position { inlined: Some(function), location: location.replace(call) });
        }
        visit(Position { inlined: inlined.cloned(), location });
    }
}

impl Origin {
    /// What a collector has to know of the call, if one may happen in it.
    pub fn safepoint(&self) -> Option<&Arc<Safepoint>> {
        if let Self::Safepoint(safepoint) = self { Some(safepoint) } else { None }
    }

    /// Is it a [`Self::Handover`], which may be a safepoint too?
    pub fn is_handover(&self) -> bool {
        matches!(self.proper(), Self::Handover)
    }

    fn proper(&self) -> &Self {
        self.safepoint().map_or(self, |safepoint| &safepoint.origin)
    }
}

impl Position {
    /// The source line.
    #[inline]
    pub fn line(&self) -> Option<u32> {
        self.location.as_ref()?.node().field("line")?.as_u64()?.try_into().ok().filter(|&line| line != 0)
    }

    /// The source file, as the compiler was given it.
    #[inline]
    pub fn file(&self) -> Option<Name> {
        text(&self.file_node()?, "filename")
    }

    /// The source file, with the directory that the compiler ran in.
    pub fn path(&self) -> Option<PathBuf> {
        Some(Path::new(&text(&self.file_node()?, "directory").unwrap_or_default()).join(self.file()?))
    }

    fn file_node(&self) -> Option<Metadata> {
        self.location.as_ref()?.child("scope")?.child("file")
    }
}

/// The name of the function around a location: its symbol, where debug information has that.
fn function_of(location: &Metadata) -> Option<Name> {
    let mut scopes = successors(location.child("scope"), |scope| scope.child("scope")).take(LONGEST_CHAIN);
    let subprogram = scopes.find(|scope| scope.node().kind == "DISubprogram")?;
    text(&subprogram, "linkageName").or_else(|| text(&subprogram, "name"))
}

fn text(node: &Metadata, label: &str) -> Option<Name> {
    let bytes = node.node().field(label)?.as_bytes().filter(|bytes| !bytes.is_empty())?;
    Some(String::from_utf8_lossy(bytes).into())
}
