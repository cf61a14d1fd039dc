//! Table tests of the safety rules.
