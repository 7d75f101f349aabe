//! `#[derive(Handler)]`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, DeriveInput, Error, Ident, Result, Type, parse_quote};

use crate::attr::{self, Key};

const EXAMPLE: &str = "#[handler(job = Welcome, method = send)]";

#[derive(Default)]
struct Settings {
    job: Option<Type>,
    method: Option<Ident>,
}

const KEYS: &[Key<Settings>] = &[
    Key {
        name: "job",
        example: "Welcome",
        read: |handler, value| value.ty().map(|ty| handler.job = Some(ty)),
    },
    Key {
        name: "method",
        example: "send",
        read: |handler, value| value.ident().map(|name| handler.method = Some(name)),
    },
];

pub(crate) fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let attrs = attr::on_type(input, "handler")?;
    if attrs.is_empty() {
        let message = format!(
            "say which job `{}` handles and with which method, as in `{EXAMPLE}`",
            input.ident
        );
        return Err(Error::new_spanned(&input.ident, message));
    }

    let mut impls = TokenStream::new();
    let mut seen = Vec::new();
    for attr in attrs {
        let (job, method) = parse(attr)?;
        let name = job.to_token_stream().to_string();
        if seen.contains(&name) {
            return Err(Error::new_spanned(
                job,
                "this job already has a method; keep one `#[handler]` for each job",
            ));
        }
        seen.push(name);
        impls.extend(forward(input, &job, &method));
    }
    Ok(impls)
}

fn parse(attr: &Attribute) -> Result<(Type, Ident)> {
    let Settings { job, method } = attr::parse([attr], KEYS)?;
    let missing = |key| {
        Error::new_spanned(
            &attr.meta,
            format!("`{key}` is missing; give both keys, as in `{EXAMPLE}`"),
        )
    };
    Ok((job.ok_or_else(|| missing("job"))?, method.ok_or_else(|| missing("method"))?))
}

fn forward(input: &DeriveInput, job: &Type, method: &Ident) -> TokenStream {
    let ident = &input.ident;
    let mut generics = input.generics.clone();
    if !generics.params.is_empty() {
        generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(Self: ::core::marker::Send + ::core::marker::Sync + 'static));
    }
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();

    let guard = recursion_guard(method);
    let body = quote_spanned!(blame(method)=> {
        #guard
        Self::#method(self, job, ctx).await
    });
    quote_spanned! {blame(job)=>
        #[automatically_derived]
        #[::rillwork::async_trait]
        impl #impl_generics ::rillwork::Handler<#job> for #ident #type_generics #where_clause {
            async fn handle(
                &self,
                job: #job,
                ctx: ::rillwork::Context,
            ) -> ::rillwork::JobResult<<#job as ::rillwork::Job>::Output> #body
        }
    }
}

/// Without an inherent `handle`, `Self::handle` would resolve to the trait's method and call itself
/// forever. A second trait with that method makes the call ambiguous instead, and the error quotes
/// the trait's name. An inherent method outranks both.
fn recursion_guard(method: &Ident) -> Option<TokenStream> {
    (method.unraw() == "handle").then(|| {
        quote_spanned! {blame(method)=>
            #[allow(dead_code)]
            trait YourTypeNeedsItsOwnMethodNamedHandle {
                fn handle(&self) {}
            }
            impl<T: ?::core::marker::Sized> YourTypeNeedsItsOwnMethodNamedHandle for T {}
        }
    })
}

/// Points errors at the user's tokens while still marking the code as generated, which keeps lints
/// and the compiler's suggested edits out of the attribute.
fn blame(tokens: &impl Spanned) -> Span {
    Span::call_site().located_at(tokens.span())
}
