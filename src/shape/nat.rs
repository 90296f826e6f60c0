//! Natural numbers as types, in binary with the lowest digit outermost: 6 is `Even<Odd<Odd<End>>>`.
//!
//! Each operation is a generic associated type whose result is again a [`Nat`]. So it is total,
//! and a chain of them needs no bounds.

use super::{Const, Extent};
use std::marker::PhantomData;

/// Zero, and the end of the digits.
pub struct End;
/// `2 * N`
pub struct Even<N>(PhantomData<N>);
/// `2 * N + 1`
pub struct Odd<N>(PhantomData<N>);

pub struct No;
pub struct Yes;

/// A truth value, or one binary digit.
pub trait Bit {
    type Not: Bit;
    type If<A: Bit, B: Bit>: Bit;
    type IfNat<A: Nat, B: Nat>: Nat;
    type IfExtent<A: Extent, B: Extent>: Extent;
    /// `2 * N + Self`
    type Before<N: Nat>: Nat;
}

impl Bit for No {
    type Not = Yes;
    type If<A: Bit, B: Bit> = B;
    type IfNat<A: Nat, B: Nat> = B;
    type IfExtent<A: Extent, B: Extent> = B;
    type Before<N: Nat> = Even<N>;
}

impl Bit for Yes {
    type Not = No;
    type If<A: Bit, B: Bit> = A;
    type IfNat<A: Nat, B: Nat> = A;
    type IfExtent<A: Extent, B: Extent> = A;
    type Before<N: Nat> = Odd<N>;
}

type Not<A> = <A as Bit>::Not;
type And<A, B> = <A as Bit>::If<B, No>;
pub type Or<A, B> = <A as Bit>::If<Yes, B>;
type Xor<A, B> = <A as Bit>::If<Not<B>, B>;
type Push<B, N> = <B as Bit>::Before<N>;
type Less<A, B> = <A as Nat>::Less<B, No>;

pub type Sum<A, B> = <A as Nat>::Add<B, No>;
pub type Product<A, B> = <A as Nat>::Mul<B>;
pub type Quotient<A, B> = <<A as Nat>::Div<B> as Division>::Quotient;
/// `A - B`, or zero if that is negative.
pub type Excess<A, B> = <Less<A, B> as Bit>::IfNat<End, <A as Nat>::Sub<B, No>>;
pub type ToExtent<N> = <N as Nat>::Extent;

pub trait Nat: 'static {
    const VALUE: usize;
    type Low: Bit;
    type High: Nat;
    type Positive: Bit;
    type Next: Nat;
    type Add<R: Nat, Carry: Bit>: Nat;
    type Sub<R: Nat, Borrow: Bit>: Nat;
    type Less<R: Nat, Borrow: Bit>: Bit;
    type Mul<R: Nat>: Nat;
    type Div<R: Nat>: Division;
    /// The axis of this size. The digits walk the size table from `Const<0>`, as in a trie.
    type Extent: Extent;
}

/// The state of a long division: a (quotient, remainder) pair.
pub trait Division {
    type Quotient: Nat;
    /// Brings down one more digit.
    type Step<Digit: Bit, Divisor: Nat>: Division;
}

impl<Q: Nat, R: Nat> Division for (Q, R) {
    type Quotient = Q;
    type Step<B: Bit, D: Nat> = (
        Push<Not<Less<Push<B, R>, D>>, Q>,
        <Less<Push<B, R>, D> as Bit>::IfNat<Push<B, R>, <Push<B, R> as Nat>::Sub<D, No>>,
    );
}

impl Nat for End {
    const VALUE: usize = 0;
    type Low = No;
    type High = End;
    type Positive = No;
    type Next = Odd<End>;
    type Add<R: Nat, C: Bit> = C::IfNat<R::Next, R>;
    type Sub<R: Nat, B: Bit> = End;
    type Less<R: Nat, B: Bit> = Or<R::Positive, B>;
    type Mul<R: Nat> = End;
    type Div<R: Nat> = (End, End);
    type Extent = Const<0>;
}

impl<N: Nat> Nat for Even<N> {
    const VALUE: usize = 2 * N::VALUE;
    type Low = No;
    type High = N;
    type Positive = N::Positive;
    type Next = Odd<N>;
    type Add<R: Nat, C: Bit> = Push<Xor<R::Low, C>, N::Add<R::High, And<R::Low, C>>>;
    type Sub<R: Nat, B: Bit> = Push<Xor<R::Low, B>, N::Sub<R::High, Or<R::Low, B>>>;
    type Less<R: Nat, B: Bit> = N::Less<R::High, Or<R::Low, B>>;
    type Mul<R: Nat> = Even<N::Mul<R>>;
    type Div<R: Nat> = <N::Div<R> as Division>::Step<No, R>;
    type Extent = <N::Extent as Extent>::Twice;
}

impl<N: Nat> Nat for Odd<N> {
    const VALUE: usize = 2 * N::VALUE + 1;
    type Low = Yes;
    type High = N;
    type Positive = Yes;
    type Next = Even<N::Next>;
    type Add<R: Nat, C: Bit> = Push<Not<Xor<R::Low, C>>, N::Add<R::High, Or<R::Low, C>>>;
    type Sub<R: Nat, B: Bit> = Push<Not<Xor<R::Low, B>>, N::Sub<R::High, And<R::Low, B>>>;
    type Less<R: Nat, B: Bit> = N::Less<R::High, And<R::Low, B>>;
    type Mul<R: Nat> = Sum<R, Even<N::Mul<R>>>;
    type Div<R: Nat> = <N::Div<R> as Division>::Step<Yes, R>;
    type Extent = <N::Extent as Extent>::TwicePlusOne;
}
