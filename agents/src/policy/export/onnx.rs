//! A pipeline as an ONNX model in 64-bit numbers, with a row for each member of a batch.

use std::collections::HashMap;

use odegym_symbolic::expr::{self, Expr, Op, operands_first, with_arithmetic_atan};
use prost::Message;

use super::pipeline::{Pipeline, Stage};
use super::proto::{
    Attribute, DOUBLE, Dimension, Entry, Graph, INT, INT64, Model, Node, OperatorSet, Shape, Tensor, TensorType, Type,
    ValueInfo,
};

/// The operator set of ONNX 1.12, and the file format that came with it.
const OPERATOR_SET: i64 = 17;
const IR_VERSION: i64 = 8;
const INPUT: &str = "inputs";
const OUTPUT: &str = "controls";

impl Pipeline {
    /// The bytes of an ONNX model from `inputs` to `controls`. Its metadata has their names and the hold, as JSON.
    pub fn to_onnx(&self) -> Vec<u8> {
        let mut graph = Graph {
            name: "policy".into(),
            input: vec![rows(INPUT, self.inputs.len())],
            output: vec![rows(OUTPUT, self.interface.controls.len())],
            ..Graph::default()
        };
        self.stages.iter().fold(INPUT.to_string(), |source, stage| match stage {
            Stage::Formulas { inputs, outputs } => graph.formulas(&source, inputs, outputs),
            Stage::Layer { matrix, biases, hidden } => {
                let matrix = graph.numbers(&[matrix.len() / biases.len(), biases.len()], matrix);
                let biases = graph.numbers(&[biases.len()], biases);
                let sums = graph.apply("Gemm", &[&source, &matrix, &biases]);
                if *hidden { graph.apply("Tanh", &[&sums]) } else { sums }
            }
        });
        graph.last_node().output = vec![OUTPUT.into()];
        let metadata = [
            (INPUT, serde_json::json!(self.inputs)),
            (OUTPUT, serde_json::json!(self.interface.controls)),
            ("hold", serde_json::json!(self.interface.hold)),
        ];
        let model = Model {
            ir_version: IR_VERSION,
            producer_name: "odegym".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            doc_string: format!("A policy from raw measurements to physical controls. {}", self.timing()),
            graph,
            opset_import: vec![OperatorSet { version: OPERATOR_SET }],
            metadata_props: metadata.map(|(key, value)| Entry { key: key.into(), value: value.to_string() }).into(),
        };
        model.encode_to_vec()
    }
}

fn rows(name: &str, width: usize) -> ValueInfo {
    let dim = vec![
        Dimension { dim_value: None, dim_param: Some("batch".into()) },
        Dimension { dim_value: Some(width as i64), dim_param: None },
    ];
    ValueInfo { name: name.into(), kind: Type { tensor_type: TensorType { elem_type: DOUBLE, shape: Shape { dim } } } }
}

/// Each method that adds to the graph returns the name of the new value.
impl Graph {
    fn constant(&mut self, tensor: Tensor) -> String {
        let name = format!("c{}", self.initializer.len());
        self.initializer.push(Tensor { name: name.clone(), ..tensor });
        name
    }

    fn numbers(&mut self, shape: &[usize], values: &[f64]) -> String {
        let dims = shape.iter().map(|&size| size as i64).collect();
        self.constant(Tensor { dims, data_type: DOUBLE, double_data: values.into(), ..Tensor::default() })
    }

    fn apply(&mut self, operator: &str, operands: &[&str]) -> String {
        let (name, input) = (format!("v{}", self.node.len()), operands.iter().map(|&name| name.into()).collect());
        self.node.push(Node { input, output: vec![name.clone()], op_type: operator.into(), attribute: Vec::new() });
        name
    }

    fn apply_with(&mut self, operator: &str, operands: &[&str], attribute: &str, value: i64) -> String {
        let name = self.apply(operator, operands);
        self.last_node().attribute.push(Attribute { name: attribute.into(), i: value, kind: INT });
        name
    }

    fn last_node(&mut self) -> &mut Node {
        self.node.last_mut().expect("every stage adds a node")
    }

    fn column(&mut self, source: &str, index: usize) -> String {
        let index = Tensor { dims: vec![1], data_type: INT64, int64_data: vec![index as i64], ..Tensor::default() };
        let index = self.constant(index);
        self.apply_with("Gather", &[source, &index], "axis", 1)
    }

    /// Each expression is one column.
    fn formulas(&mut self, source: &str, inputs: &[Expr], outputs: &[Expr]) -> String {
        // onnxruntime has `Atan` only in 32 bits.
        let outputs = &with_arithmetic_atan(outputs);
        let places: HashMap<&Expr, usize> = inputs.iter().zip(0..).collect();
        let (first, mut names) = (self.column(source, 0), HashMap::<&Expr, String>::new());
        let shape = self.apply("Shape", &[&first]);
        for expr in operands_first(outputs) {
            let name = match expr.node() {
                expr::Node::Symbol(_) => self.column(source, places[expr]),
                // onnxruntime drops a sum or product with a scalar that is 0 or 1 in 32 bits, such as `x + 1e-100`.
                expr::Node::Number(value) => {
                    let scalar = self.numbers(&[], &[*value]);
                    self.apply("Expand", &[&scalar, &shape])
                }
                expr::Node::Apply(op, operands) => {
                    self.operation(*op, &operands.iter().map(|operand| &*names[operand]).collect::<Vec<_>>())
                }
            };
            names.insert(expr, name);
        }
        self.apply_with("Concat", &outputs.iter().map(|output| &*names[output]).collect::<Vec<_>>(), "axis", 1)
    }

    /// The counterpart of [`Op::evaluate`]. Runtimes differ on what `Min` and `Max` make of NaN.
    fn operation(&mut self, op: Op, operands: &[&str]) -> String {
        match op {
            Op::Negate => self.apply("Neg", operands),
            Op::Abs => self.apply("Abs", operands),
            Op::Sqrt => self.apply("Sqrt", operands),
            Op::Exp => self.apply("Exp", operands),
            Op::Log => self.apply("Log", operands),
            Op::Sin => self.apply("Sin", operands),
            // onnxruntime 1.22 to 1.24 have only `Sin` in 64 bits. This form, unlike a shift by π / 2, rounds no argument.
            Op::Cos => {
                let [half, one, two] = [0.5, 1.0, 2.0].map(|value| self.numbers(&[], &[value]));
                let angle = self.apply("Mul", &[operands[0], &half]);
                let sine = self.apply("Sin", &[&angle]);
                let square = self.apply("Mul", &[&sine, &sine]);
                let drop = self.apply("Mul", &[&square, &two]);
                self.apply("Sub", &[&one, &drop])
            }
            Op::Tan => {
                let [sine, cosine] = [Op::Sin, Op::Cos].map(|op| self.operation(op, operands));
                self.apply("Div", &[&sine, &cosine])
            }
            Op::Tanh => self.apply("Tanh", operands),
            Op::Atan => unreachable!("it is spelled out in arithmetic"),
            Op::Floor => self.apply("Floor", operands),
            Op::Add => self.apply("Add", operands),
            Op::Subtract => self.apply("Sub", operands),
            Op::Multiply => self.apply("Mul", operands),
            Op::Divide => self.apply("Div", operands),
            Op::Power => self.apply("Pow", operands),
            Op::Min | Op::Max => {
                let chosen = self.choose(if op == Op::Min { "Less" } else { "Greater" }, operands, operands);
                self.choose("Equal", &[operands[0]; 2], &[&chosen, operands[0]])
            }
            Op::Less => self.indicator("Less", operands, [1.0, 0.0]),
            Op::LessOrEqual => self.indicator("LessOrEqual", operands, [1.0, 0.0]),
            Op::Equal => self.indicator("Equal", operands, [1.0, 0.0]),
            Op::NotEqual => self.indicator("Equal", operands, [0.0, 1.0]),
            Op::If => {
                let zero = self.numbers(&[], &[0.0]);
                self.choose("Equal", &[operands[0], &zero], &[operands[2], operands[1]])
            }
        }
    }

    /// The first of `branches` where the comparison of `sides` holds, and otherwise the second.
    fn choose(&mut self, comparison: &str, sides: &[&str], branches: &[&str]) -> String {
        let test = self.apply(comparison, sides);
        self.apply("Where", &[&test, branches[0], branches[1]])
    }

    fn indicator(&mut self, comparison: &str, sides: &[&str], values: [f64; 2]) -> String {
        let [yes, no] = values.map(|value| self.numbers(&[], &[value]));
        self.choose(comparison, sides, &[&yes, &no])
    }
}
