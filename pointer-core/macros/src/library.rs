//! `c_library!`: its library statics, its `unsafe extern` sections and their functions.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Attribute, LitStr, Path, Token, Visibility, braced, bracketed, parenthesized};

use crate::attributes::{documented, take_attributes};
use crate::globals;
use crate::parameters::{Callee, Parameter, bind_or_return, local, parameter, rest, returned};

syn::custom_keyword!(safe);

/// An `unsafe extern` section.
struct Section<'a> {
    rt: &'a TokenTree,
    library: Path,
    is_trusted: bool,
}

pub(crate) fn expand(rt: &TokenTree, input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let mut output = TokenStream::new();
    // Each turn reads some statics and then one `unsafe extern` section. The section is required,
    // because a static alone would load a library without any `unsafe` in the caller's source.
    loop {
        let mut attributes = input.call(Attribute::parse_outer)?;
        while !input.peek(Token![unsafe]) {
            output.extend(library_static(rt, &attributes, input)?);
            attributes = input.call(Attribute::parse_outer)?;
        }
        let is_trusted = !take_attributes(&mut attributes, "trusted").is_empty();
        if let Some(other) = attributes.first() {
            return Err(syn::Error::new_spanned(
                other,
                "the only attribute of a section is `#[trusted]`",
            ));
        }
        // The `unsafe_code` lint ignores an `unsafe` that a macro writes. So emit an empty section
        // with the span of the caller's own `unsafe` keyword.
        let promise = quote_spanned!(input.parse::<Token![unsafe]>()?.span=> unsafe extern "C" {});
        output.extend(promise);
        input.parse::<Token![extern]>()?;
        let (section, items) =
            (Section { rt, library: input.parse()?, is_trusted }, braced_in(input)?);
        while !items.is_empty() {
            output.extend(item(&section, &items)?);
        }
        if input.is_empty() {
            return Ok(output);
        }
    }
}

fn braced_in<'a>(input: &syn::parse::ParseBuffer<'a>) -> syn::Result<syn::parse::ParseBuffer<'a>> {
    let inside;
    braced!(inside in input);
    Ok(inside)
}

fn library_static(
    rt: &TokenTree,
    attributes: &[Attribute],
    input: ParseStream<'_>,
) -> syn::Result<TokenStream> {
    let visibility: Visibility = input.parse()?;
    if input.parse::<Option<Token![static]>>()?.is_none() {
        return Err(
            input.error("expected `static NAME = [\"file\"];` or `unsafe extern NAME { .. }`")
        );
    }
    let name: Ident = input.parse()?;
    input.parse::<Token![=]>()?;
    let list;
    bracketed!(list in input);
    let files = list.parse_terminated(<LitStr as syn::parse::Parse>::parse, Token![,])?;
    input.parse::<Token![;]>()?;
    let (attributes, text) = (documented(attributes, "A C library."), name.to_string());
    Ok(quote! {
        #attributes
        #visibility static #name: #rt::ffi::Library = unsafe { #rt::ffi::Library::new(#text, &[#files]) };
    })
}

/// Takes the attributes that choose a symbol, and gives the expression for that symbol's address.
fn address_of(
    section: &Section<'_>,
    attributes: &mut Vec<Attribute>,
    name: &str,
) -> syn::Result<TokenStream> {
    let (rt, library) = (section.rt, &section.library);
    let resolve = match (
        take_attributes(attributes, "link_with").pop(),
        take_attributes(attributes, "link_name").pop(),
    ) {
        (Some(attribute), _) => {
            let choice = &attribute.meta.require_list()?.tokens;
            quote!(chosen(&#library, || #choice))
        }
        (None, Some(attribute)) => {
            let symbol = &attribute.meta.require_name_value()?.value;
            quote!(named(&#library, #symbol))
        }
        (None, None) => quote!(named(&#library, #name)),
    };
    let address = local("address");
    let lookup = bind_or_return(quote!(#address), quote!(SYMBOL.#resolve));
    Ok(quote!({
        static SYMBOL: #rt::__internal::Symbol = #rt::__internal::Symbol::UNRESOLVED;
        #lookup
        #address
    }))
}

fn item(section: &Section<'_>, input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let (mut attributes, visibility) = (input.call(Attribute::parse_outer)?, input.parse()?);
    if input.parse::<Option<Token![static]>>()?.is_none() {
        return function(section, attributes, &visibility, input);
    }
    let global: globals::Global = input.parse()?;
    let address = address_of(section, &mut attributes, &global.name.unraw().to_string())?;
    Ok(global.expand(section.rt, &attributes, &visibility, &address))
}

/// `into_owner`, for the view that a function with `#[destructor]` frees.
fn owner_method(
    rt: &TokenTree,
    attribute: &Attribute,
    function: &Ident,
    parameters: &[Parameter],
) -> syn::Result<TokenStream> {
    let [Parameter { view: Some((view, is_indirect)), .. }] = parameters else {
        return Err(syn::Error::new_spanned(
            attribute,
            "a destructor takes only a pointer to a struct, or a pointer to that",
        ));
    };
    let (object, about) = (
        local("object"),
        format!("Makes this the owner of its object, which [`{function}`] frees at its release."),
    );
    let mutability = is_indirect.then(|| quote!(mut));
    Ok(quote! {
        impl #view {
            #[doc = #about]
            #[doc = "\n# Safety\nThe object came from C, has no other owner, and may be freed on any thread."]
            #[track_caller]
            pub unsafe fn into_owner(self) -> #rt::Result<Self> {
                unsafe { #rt::PointerType::freed_by(self, |#mutability #object: Self| #function(&#mutability #object)) }
            }
        }
    })
}

fn function(
    section: &Section<'_>,
    mut attributes: Vec<Attribute>,
    visibility: &Visibility,
    input: ParseStream<'_>,
) -> syn::Result<TokenStream> {
    let rt = section.rt;
    let [hook, destructor, frees] =
        ["__hook", "destructor", "frees"].map(|name| take_attributes(&mut attributes, name).pop());
    let is_safe = input.parse::<Option<safe>>()?.is_some();
    let unsafety = (!is_safe).then(|| input.parse::<Token![unsafe]>()).transpose();
    let unsafety = unsafety
        .map_err(|error| syn::Error::new(error.span(), "expected `safe fn` or `unsafe fn`"))?;
    input.parse::<Token![fn]>()?;
    let name: Ident = input.parse()?;
    let text = name.unraw().to_string();

    let callee = Callee { rt, name: &text, is_safe, is_trusted: section.is_trusted && !is_safe };
    let list;
    parenthesized!(list in input);
    let mut parameters = Vec::new();
    while !list.is_empty() {
        parameters.push(match list.parse::<Option<Token![...]>>()? {
            Some(dots) if is_safe => {
                return Err(syn::Error::new_spanned(dots, "a variadic function is `unsafe`"));
            }
            Some(_) => rest(&callee),
            None => parameter(&callee, parameters.len(), &list)?,
        });
        list.parse::<Option<Token![,]>>()?;
    }
    let (returned, c_returned, mut result) = returned(&callee, input)?;
    input.parse::<Token![;]>()?;

    let owner =
        destructor.as_ref().map(|it| owner_method(rt, it, &name, &parameters)).transpose()?;
    if let Some(attribute) = destructor.or(frees) {
        parameters.first().filter(|first| first.is_pointer).ok_or_else(|| {
            syn::Error::new_spanned(attribute, "the first parameter has to be a pointer")
        })?;
        let held = local("held0");
        result = quote!(#result.inspect(|_| #rt::__internal::Prepared::note_freed(&mut #held)));
    }
    let resolve = address_of(section, &mut attributes, &text)?;
    let attributes = documented(&attributes, &format!("Calls C's `{text}`."));
    let trust = callee.is_trusted.then(|| quote!(#[doc = "The pointers that it gives are trusted: each later access through them must be valid in C."]));
    let safety = unsafety
        .map(|_| quote!(#[doc = "\n# Safety\nThe arguments must meet the C function's contract, and no other thread may \
            write what it reads or use what it writes during the call."] #trust));
    let part = |of: fn(&Parameter) -> &TokenStream| parameters.iter().map(of);
    let (declared, before, after) =
        (part(|p| &p.declared), part(|p| &p.before), part(|p| &p.after));
    let (c_types, passed) = (part(|p| &p.c_type), part(|p| &p.passed));
    let (address, value) = (local("address"), local("value"));
    let function = quote!(::core::mem::transmute::<_, unsafe extern "C" fn(#(#c_types),*) -> #c_returned>(#address));
    let call = match hook {
        None => quote!(unsafe { #function(#(#passed),*) }),
        // Only natptr's own bindings use `#[__hook]`. The hook sees the arguments as C gets them,
        // and may refuse the call. Afterwards, it is told whether the status was 0.
        Some(attribute) => {
            let (hook, begun) = (&attribute.meta.require_list()?.tokens, local("begun"));
            let names: Vec<_> = part(|p| &p.name).collect();
            quote!(unsafe {
                let (#(#names,)*) = (#(#passed,)*);
                let #begun = #hook?;
                let #value = #function(#(#names),*);
                #begun.end(#value.0 == 0);
                #value
            })
        }
    };
    Ok(quote! {
        #attributes
        #safety
        #[inline]
        #[track_caller]
        #[allow(non_snake_case, clippy::all)]
        #visibility #unsafety fn #name(#(#declared),*) -> #rt::Result<#returned> {
            #(#before)*
            let #address = #resolve;
            let #value = #call;
            #(#after)*
            #result
        }
        #owner
    })
}
