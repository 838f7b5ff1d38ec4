//! Making the forms of one name disjoint, since Rust does not choose the most specific as Java does.

use super::classes::{Classes, Type};
use super::form::{Form, Parameter};
use super::natives::pointer_for_buffer;

/// A form, and the more specific ones whose arguments it takes and passes on, most specific first.
pub(super) struct Choice<'a> {
    pub(super) general: Form<'a>,
    pub(super) specific: Vec<Form<'a>>,
}

/// Whether every argument for the type `narrow` is one for `wide` too.
fn is_within<'a>(classes: &Classes<'a>, narrow: &Type<'a>, wide: &Type<'a>) -> bool {
    match (narrow, wide) {
        (Type::Object(narrow), Type::Object(wide)) => {
            let wide = pointer_for_buffer(wide).unwrap_or_else(|| wide.to_string());
            match pointer_for_buffer(narrow) {
                Some(narrow) => narrow == wide || wide == super::classes::POINTER,
                None => classes.extends(narrow, &wide),
            }
        }
        (Type::Array(narrow), Type::Array(wide)) => is_within(classes, narrow, wide),
        _ => narrow == wide,
    }
}

fn pairs<'f, 'a>(
    one: &'f Form<'a>,
    other: &'f Form<'a>,
) -> impl Iterator<Item = (&'f Parameter<'a>, &'f Parameter<'a>)> {
    one.parameters.iter().zip(&other.parameters)
}

fn takes<'a>(classes: &Classes<'a>, wide: &Parameter<'a>, narrow: &Parameter<'a>) -> bool {
    wide.of == narrow.of || (!wide.is_exact && is_within(classes, &narrow.of, &wide.of))
}

fn overlap<'a>(classes: &Classes<'a>, one: &Form<'a>, other: &Form<'a>) -> bool {
    one.parameters.len() == other.parameters.len()
        && pairs(one, other).all(|(a, b)| takes(classes, a, b) || takes(classes, b, a))
}

/// Whether `wide` can take the arguments of `narrow`, and tell them from its own when it is called.
fn absorbs<'a>(classes: &Classes<'a>, wide: &Form<'a>, narrow: &Form<'a>) -> bool {
    let is_class = |it: &Parameter<'_>| matches!(it.of, Type::Object(class) if pointer_for_buffer(class).is_none());
    let covers = |(a, b): (&Parameter<'a>, &Parameter<'a>)| {
        takes(classes, a, b)
            && (b.is_out || !a.is_out)
            && (b.is_exact || !a.is_exact)
            && (a.of == b.of || is_class(b))
    };
    overlap(classes, wide, narrow)
        && wide.output.rust() == narrow.output.rust()
        && pairs(wide, narrow).all(covers)
}

/// Returns the choices, and the forms that no argument could select.
pub(super) fn resolve<'a>(
    classes: &Classes<'a>,
    mut forms: Vec<Form<'a>>,
) -> (Vec<Choice<'a>>, Vec<Form<'a>>) {
    // Where neither of two forms can absorb the other, each stops taking the other's subclasses.
    let mut lost = Vec::new();
    let clashes = |a: &Form<'a>, b: &Form<'a>| {
        overlap(classes, a, b) && !absorbs(classes, a, b) && !absorbs(classes, b, a)
    };
    while let Some((one, other)) = (0..forms.len())
        .flat_map(|a| (0..a).map(move |b| (b, a)))
        .find(|&(a, b)| clashes(&forms[a], &forms[b]))
    {
        let is_wider = |(a, b): (&Parameter<'a>, &Parameter<'a>)| {
            takes(classes, a, b)
                && !takes(classes, b, a)
                && matches!(a.of, Type::Object(class) if classes.root(class).is_some())
        };
        let wider = [(one, other), (other, one)]
            .into_iter()
            .find_map(|(a, b)| Some((a, pairs(&forms[a], &forms[b]).position(is_wider)?)));
        match wider {
            Some((form, parameter)) => forms[form].parameters[parameter].is_exact = true,
            None => lost.push(forms.remove(other)),
        }
    }
    let is_below = |at: usize, other: usize| {
        at != other
            && absorbs(classes, &forms[other], &forms[at])
            && (other < at || !absorbs(classes, &forms[at], &forms[other]))
    };
    let above = |at: usize| (0..forms.len()).filter(|&other| is_below(at, other)).count();
    let choice = |general: usize| {
        let mut specific: Vec<usize> =
            (0..forms.len()).filter(|&at| is_below(at, general)).collect();
        specific.sort_by_key(|&at| std::cmp::Reverse(above(at)));
        Choice {
            general: forms[general].clone(),
            specific: specific.into_iter().map(|at| forms[at].clone()).collect(),
        }
    };
    ((0..forms.len()).filter(|&at| above(at) == 0).map(choice).collect(), lost)
}
