//! The end-to-end scenarios. They are one program, so that they share one control plane.

mod stand_ins;
