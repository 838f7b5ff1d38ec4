//! The front end for JavaCPP's jars. Its output is written in `natptr::jars::rt`.
//!
//! A run finds its [sources], reads their [classes], unpacks their [libraries] and makes a
//! [selection]. Each method of a selected class then gets a [form]: from [natives], from [bodies] or
//! from [helpers]. [members] names the forms, and [items] and [modules] write them.

mod archive;
mod bodies;
mod classes;
mod evaluate;
mod form;
mod helpers;
mod invocations;
mod items;
mod libraries;
mod maven;
mod members;
mod modules;
mod natives;
mod overloads;
mod run;
mod selection;
mod sources;
mod values;
mod vectors;
