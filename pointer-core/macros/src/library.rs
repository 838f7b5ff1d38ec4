//! `c_library!`.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Attribute, Lifetime, LitStr, Path, Token, Visibility, braced, bracketed, parenthesized};

use crate::ctype::CType;
use crate::items::{documented, take_attributes};

syn::custom_keyword!(safe);
syn::custom_keyword!(status);
syn::custom_keyword!(CStr);

pub(crate) fn expand(rt: &TokenTree, input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let mut output = TokenStream::new();
    // A static alone would load a library without any `unsafe` in the source.
    loop {
        while !input.peek(Token![unsafe]) {
            output.extend(library_static(rt, input)?);
        }
        input.parse::<Token![unsafe]>()?;
        input.parse::<Token![extern]>()?;
        let library: Path = input.parse()?;
        let block;
        braced!(block in input);
        while !block.is_empty() {
            output.extend(function(rt, &library, &block)?);
        }
        if input.is_empty() {
            return Ok(output);
        }
    }
}

fn library_static(rt: &TokenTree, input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let (attributes, visibility) =
        (input.call(Attribute::parse_outer)?, input.parse::<Visibility>()?);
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
    let (attributes, text) = (documented(&attributes, "A C library."), name.to_string());
    Ok(quote! {
        #attributes
        #visibility static #name: #rt::ffi::Library = unsafe { #rt::ffi::Library::new(#text, &[#files]) };
    })
}

/// How one argument gets from the Rust caller to C and back.
#[derive(Default)]
struct Parameter {
    name: TokenStream,
    declared: TokenStream,
    before: TokenStream,
    c_type: TokenStream,
    passed: TokenStream,
    after: TokenStream,
}

/// A name that no parameter can hide.
fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

fn function(rt: &TokenTree, library: &Path, input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let mut attributes = input.call(Attribute::parse_outer)?;
    let link_name = take_attributes(&mut attributes, "link_name").pop();
    let link_with = take_attributes(&mut attributes, "link_with").pop();
    let hook = take_attributes(&mut attributes, "__hook").pop();
    let visibility: Visibility = input.parse()?;
    let is_safe = input.parse::<Option<safe>>()?.is_some();
    let unsafety = (!is_safe).then(|| input.parse::<Token![unsafe]>()).transpose();
    let unsafety = unsafety
        .map_err(|error| syn::Error::new(error.span(), "expected `safe fn` or `unsafe fn`"))?;
    input.parse::<Token![fn]>()?;
    let name: Ident = input.parse()?;
    let text = name.unraw().to_string();

    let list;
    parenthesized!(list in input);
    let mut parameters = Vec::new();
    while !list.is_empty() {
        parameters.push(parameter(rt, &text, parameters.len(), is_safe, &list)?);
        list.parse::<Option<Token![,]>>()?;
    }
    let (returned, c_returned, result) = returned(rt, &text, input)?;
    input.parse::<Token![;]>()?;

    let resolve = match (link_with, link_name) {
        (Some(attribute), _) => {
            let choice = &attribute.meta.require_list()?.tokens;
            quote!(chosen(&#library, || #choice))
        }
        (None, Some(attribute)) => {
            let symbol = &attribute.meta.require_name_value()?.value;
            quote!(named(&#library, #symbol))
        }
        (None, None) => quote!(named(&#library, #text)),
    };
    let attributes = documented(&attributes, &format!("Calls C's `{text}`."));
    let safety = unsafety
        .map(|_| quote!(#[doc = "\n# Safety\nThe arguments must meet the C function's contract, and no other thread may \
            write what it reads or use what it writes during the call."]));
    let part = |of: fn(&Parameter) -> &TokenStream| parameters.iter().map(of);
    let (declared, before, after) =
        (part(|p| &p.declared), part(|p| &p.before), part(|p| &p.after));
    let (c_types, passed) = (part(|p| &p.c_type), part(|p| &p.passed));
    let (address, value) = (local("address"), local("value"));
    let function = quote!(::core::mem::transmute::<_, unsafe extern "C" fn(#(#c_types),*) -> #c_returned>(#address));
    let call = match hook {
        None => quote!(unsafe { #function(#(#passed),*) }),
        // natptr's own bindings use this. The hook sees the arguments as C gets them, and may refuse the call.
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
            static SYMBOL: #rt::__internal::Symbol = #rt::__internal::Symbol::UNRESOLVED;
            #(#before)*
            let #address = SYMBOL.#resolve?;
            let #value = #call;
            #(#after)*
            #result
        }
    })
}

fn parameter(
    rt: &TokenTree,
    function: &str,
    index: usize,
    is_safe: bool,
    input: ParseStream<'_>,
) -> syn::Result<Parameter> {
    let name = input.call(Ident::parse_any)?;
    let place = format!("{function}({})", name.unraw());
    let name = match syn::parse2::<Ident>(quote!(#name)) {
        Ok(name) if name != "gen" => name,
        _ if name == "_" => format_ident!("argument{index}"),
        _ => format_ident!("{name}_"),
    };
    input.parse::<Token![:]>()?;
    let is_out = input
        .parse::<Option<Token![&]>>()?
        .map(|_| input.parse::<Token![mut]>())
        .transpose()?
        .is_some();
    let (span, ctype) = (input.span(), input.parse::<CType>()?);
    let (internal, stored, held) =
        (quote!(#rt::__internal), ctype.stored(rt), local(&format!("held{index}")));
    let lent = |taken: TokenStream, lend: TokenStream| Parameter {
        declared: quote!(#name: #taken),
        before: quote!(let mut #held = #internal::#lend?;),
        c_type: quote!(*mut ::core::ffi::c_void),
        passed: quote!(#internal::Loan::address(&mut #held)),
        ..Parameter::default()
    };
    let parameter = match &ctype {
        _ if is_out => Parameter {
            declared: quote!(#name: impl #rt::ffi::Out<#stored>),
            before: quote!(let mut #held = #internal::load(&#name, #place)?;),
            c_type: quote!(*mut #stored),
            passed: quote!(&raw mut #held),
            after: quote!(#internal::store(#name, #held, #place)?;),
            ..Parameter::default()
        },
        CType::Value(_) | CType::Char => Parameter {
            declared: quote!(#name: #stored),
            c_type: stored,
            passed: quote!(#name),
            ..Parameter::default()
        },
        _ if is_safe => {
            return Err(syn::Error::new(
                span,
                "a `safe fn` takes only numbers, enums and `&mut` parameters",
            ));
        }
        CType::Aggregate(_) => {
            let abi = ctype.abi(rt);
            Parameter {
                declared: quote!(#name: impl #rt::ffi::ByValue<#stored>),
                before: quote!(let #held = #internal::by_value(#name, #place)?;),
                c_type: quote!(::core::mem::MaybeUninit<#abi>),
                passed: quote!(#internal::Aggregate::into_abi(#held)),
                ..Parameter::default()
            }
        }
        CType::Function(alias) => lent(quote!(&#alias), quote!(lend_function(#name, #place))),
        CType::Pointer { is_mut, to } => match (to.flattened().0, to.expected(rt)) {
            (CType::Pointer { to: inner, .. }, _) => {
                let expected = inner.expected(rt);
                lent(quote!(impl #rt::ffi::PtrPtr<#expected>), quote!(lend_table(#name, #place)))
            }
            (CType::Function(_), _) => lent(
                quote!(impl #rt::ffi::PtrPtr<#rt::ffi::Code>),
                quote!(lend_table(#name, #place)),
            ),
            (leaf, expected) => {
                let whole = to.stored(rt);
                let least = match (leaf, &**to) {
                    (_, CType::Array { .. }) => quote!(::core::mem::size_of::<#whole>()),
                    (CType::Aggregate(view), _) => {
                        quote!(<#view as #internal::SealedPointerType>::LEAST_BYTES)
                    }
                    _ => quote!(0),
                };
                match is_mut {
                    true => lent(
                        quote!(impl #rt::ffi::MutPtr<#expected>),
                        quote!(lend_mut(#name, #least, #place)),
                    ),
                    false => lent(
                        quote!(impl #rt::ffi::ConstPtr<#expected>),
                        quote!(lend_const(#name, #least, #place)),
                    ),
                }
            }
        },
        CType::Void | CType::Array { .. } => {
            return Err(syn::Error::new(span, "C takes this by pointer"));
        }
    };
    Ok(Parameter { name: quote!(#name), ..parameter })
}

/// The Rust return type, the C one, and the expression that makes the first of the second.
fn returned(
    rt: &TokenTree,
    function: &str,
    input: ParseStream<'_>,
) -> syn::Result<(TokenStream, TokenStream, TokenStream)> {
    let value = local("value");
    if input.parse::<Option<Token![->]>>()?.is_none() {
        return Ok((quote!(()), quote!(()), quote!(Ok(#value))));
    } else if !input.peek2(Token![;]) && input.parse::<Option<status>>()?.is_some() {
        let status: Path = input.parse()?;
        let check = quote!(#rt::ffi::Status::check(#value, #function));
        return Ok((quote!(<#status as #rt::ffi::Status>::Success), quote!(#status), check));
    } else if input.parse::<Option<Token![&]>>()?.is_some() {
        let _ = (input.parse::<Lifetime>()?, input.parse::<CStr>()?);
        let text = quote!(unsafe { #rt::__internal::returned_text(#value, #function) });
        return Ok((quote!(&'static ::core::ffi::CStr), quote!(*const ::core::ffi::c_char), text));
    }
    let (span, ctype) = (input.span(), input.parse::<CType>()?);
    let bare = |handle| {
        (
            handle,
            quote!(usize),
            quote!(Ok(#rt::PointerType::from_pointer(#rt::Pointer::from_address(#value)))),
        )
    };
    Ok(match &ctype {
        CType::Value(_) | CType::Char => (ctype.stored(rt), ctype.stored(rt), quote!(Ok(#value))),
        CType::Function(alias) => bare(quote!(#alias)),
        CType::Pointer { to, .. } => bare(to.handle(rt)),
        CType::Aggregate(view) => {
            let abi = ctype.abi(rt);
            (
                quote!(#view),
                quote!(::core::mem::MaybeUninit<#abi>),
                quote!(#rt::__internal::returned_struct(#value)),
            )
        }
        CType::Void | CType::Array { .. } => {
            return Err(syn::Error::new(span, "C cannot return this"));
        }
    })
}
