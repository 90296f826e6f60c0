//! A struct as the derives see it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Generics, Ident, LitStr, Member, Result, Type};
use syn::{TypeParamBound, WherePredicate};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Part,
    Flatten,
    Buffer,
    /// Private to the library: a matrix with a row for each output.
    ByRows,
    State,
    Skip,
}

pub struct Field {
    pub member: Member,
    pub ty: Type,
    /// Its segment in a path.
    pub name: String,
    pub role: Role,
}

pub struct Model {
    pub name: Ident,
    pub generics: Generics,
    pub fields: Vec<Field>,
}

impl Field {
    fn new(member: Member, field: &syn::Field) -> Result<Self> {
        let mut name = match &member {
            Member::Named(ident) => ident.unraw().to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        };
        let mut role = Role::Part;
        for attribute in
            field.attrs.iter().filter(|attribute| attribute.path().is_ident("shapegrad"))
        {
            attribute.parse_nested_meta(|option| {
                let chosen = match option.path.to_token_stream().to_string().as_str() {
                    "rename" => {
                        return option.value()?.parse().map(|text: LitStr| name = text.value());
                    }
                    "skip" => Role::Skip,
                    "flatten" => Role::Flatten,
                    "buffer" => Role::Buffer,
                    "state" => Role::State,
                    "__by_rows" => Role::ByRows,
                    _ => {
                        let known = "`skip`, `rename = \"..\"`, `flatten`, `buffer` or `state`";
                        return Err(option.error(format!("unknown option: expected {known}")));
                    }
                };
                match std::mem::replace(&mut role, chosen) {
                    Role::Part => Ok(()),
                    _ => Err(option.error("a field takes only one option besides `rename`")),
                }
            })?;
        }
        Ok(Self { member, ty: field.ty.clone(), name, role })
    }

    /// Whether it holds layers or tensors.
    pub fn is_part(&self) -> bool {
        !matches!(self.role, Role::Skip | Role::State)
    }
}

impl Model {
    pub fn new(input: DeriveInput) -> Result<Self> {
        let Data::Struct(data) = &input.data else {
            let message = "a model must be a struct; for an optional layer, use an `Option` field";
            return Err(Error::new_spanned(&input.ident, message));
        };
        if let Some(attribute) = input.attrs.iter().find(|a| a.path().is_ident("shapegrad")) {
            return Err(Error::new_spanned(attribute, "`#[shapegrad(..)]` goes on a field"));
        }
        let mut fields: Vec<Field> = Vec::new();
        for (member, source) in data.fields.members().zip(&data.fields) {
            let field = Field::new(member, source)?;
            let named = |field: &Field| !matches!(field.role, Role::Skip | Role::Flatten);
            if named(&field) && fields.iter().any(|other| named(other) && other.name == field.name)
            {
                return Err(Error::new_spanned(
                    source,
                    format!("two fields are named `{}`", field.name),
                ));
            }
            fields.push(field);
        }
        Ok(Self { name: input.ident, generics: input.generics, fields })
    }

    /// The names of the traits that bound `parameter`, inline or in the `where` clause.
    pub fn bounds(&self, parameter: &Ident) -> Vec<String> {
        let inline =
            self.generics.type_params().filter(|p| p.ident == *parameter).map(|p| &p.bounds);
        let clauses = self.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        let clauses = clauses.filter_map(|predicate| match predicate {
            WherePredicate::Type(p) if *parameter == p.bounded_ty.to_token_stream().to_string() => {
                Some(&p.bounds)
            }
            _ => None,
        });
        let name = |bound: &TypeParamBound| match bound {
            TypeParamBound::Trait(bound) => Some(bound.path.segments.last()?.ident.to_string()),
            _ => None,
        };
        inline.chain(clauses).flatten().filter_map(name).collect()
    }

    /// The first type parameter with this bound.
    pub fn parameter(&self, bound: &str) -> Option<&Ident> {
        let mut names = self.generics.type_params().map(|parameter| &parameter.ident);
        names.find(|name| self.bounds(name).iter().any(|found| found == bound))
    }

    /// The impl's generics, each followed by a comma; the type; and the same for its `where` clause.
    pub fn header(&self) -> [TokenStream; 3] {
        let (generics, arguments, clause) = self.generics.split_for_impl();
        let without_defaults: Generics = syn::parse_quote!(#generics);
        let (name, generics) = (&self.name, without_defaults.params.iter());
        let predicates = clause.iter().flat_map(|clause| &clause.predicates);
        [quote!(#(#generics,)*), quote!(#name #arguments), quote!(#(#predicates,)*)]
    }

    /// The types of the parts that depend on a type parameter, and so need a bound in an impl. A
    /// mistake in any other part is reported at the field.
    pub fn generic_parts(&self) -> impl Iterator<Item = &Type> {
        let parts = self.fields.iter().filter(|field| field.is_part()).map(|field| &field.ty);
        parts.filter(|ty| {
            self.generics.type_params().any(|p| mentions(ty.to_token_stream(), &p.ident))
        })
    }
}

pub fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        proc_macro2::TokenTree::Ident(ident) => ident == *name,
        proc_macro2::TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}
