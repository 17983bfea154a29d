//! Arithmetic, reductions and slices of pointers. Each is a call of a small plan, which serves every shape of its rank.

use super::{argument::Operand, pointer::Pointer};
use crate::{
    DType, Scalar, Tensor,
    error::{Result, bail},
    heap,
    plan::{Attribute, Dim, PlanBuilder, onnx::tensors::element_type},
    tensor::layout,
};

/// What [`Pointer::combine`] does. The values are those of the C interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arithmetic {
    /// The sum of each pair of elements.
    Add = 1,
    /// Their difference.
    Subtract = 2,
    /// Their product.
    Multiply = 3,
    /// Their quotient, which for integers is a float64.
    Divide = 4,
    /// The first to the power of the second, which for integers is a float64.
    Power = 5,
    /// The matrix product, as NumPy's `@`.
    MatMul = 6,
}

/// What [`Pointer::reduce`] gives. The values are those of the C interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum, which for integers is an int64.
    Sum = 1,
    /// The mean, which for integers is a float64.
    Mean = 2,
    /// The largest, or NaN if there is one. There must be elements.
    Max = 3,
    /// The smallest, likewise.
    Min = 4,
}

fn is_float(dtype: DType) -> bool {
    matches!(
        dtype,
        DType::FLOAT16 | DType::BFLOAT16 | DType::FLOAT32 | DType::FLOAT64
    )
}

/// ONNX Runtime has every operator for only a few dtypes. Integers wrap alike in any width.
fn working(dtype: DType) -> Result<DType> {
    Ok(match dtype {
        DType::FLOAT64 | DType::INT64 => dtype,
        DType::UINT32 => DType::INT64,
        DType::INT8 | DType::INT16 | DType::INT32 | DType::UINT8 | DType::UINT16 => DType::INT32,
        _ if is_float(dtype) => DType::FLOAT32,
        _ => bail!(
            Unsupported,
            "a pointer cannot compute in {dtype}; cast it first"
        ),
    })
}

/// A plan of one output, and the operands that it is to be called with. Values are named by number.
struct Expression<'a> {
    builder: PlanBuilder,
    operands: Vec<Option<Operand<'a>>>,
    values: usize,
}

impl<'a> Expression<'a> {
    fn new(name: &str) -> Result<Self> {
        Ok(Self {
            builder: PlanBuilder::new(name)?,
            operands: Vec::new(),
            values: 0,
        })
    }

    fn name(&mut self) -> String {
        self.values += 1;
        format!("%{}", self.values)
    }

    fn input(
        &mut self,
        operand: impl Into<Operand<'a>>,
        dtype: DType,
        rank: usize,
    ) -> Result<String> {
        let name = format!("operand{}", self.operands.len());
        self.builder.input(&name, dtype, &vec![Dim::Any; rank])?;
        self.operands.push(Some(operand.into()));
        Ok(name)
    }

    fn constant(&mut self, value: &Tensor) -> Result<String> {
        let name = self.name();
        self.builder.state(&name, value).map(|_| name.clone())
    }

    fn integer(&mut self, value: i64) -> Result<String> {
        self.constant(&Tensor::from_vec(vec![value], &[])?)
    }

    fn integers(&mut self, values: Vec<i64>) -> Result<String> {
        let shape = [values.len() as i64];
        self.constant(&Tensor::from_vec(values, &shape)?)
    }

    fn op(&mut self, kind: &str, inputs: &[&str], attributes: &[(&str, i64)]) -> Result<String> {
        let (name, attributes) = (
            self.name(),
            Vec::from_iter(
                attributes
                    .iter()
                    .map(|&(name, value)| (name, Attribute::Int(value))),
            ),
        );
        self.builder.op(kind, inputs, &[&name], &attributes)?;
        Ok(name)
    }

    fn cast(&mut self, value: &str, dtype: DType) -> Result<String> {
        self.op(
            "Cast",
            &[value],
            &[("to", element_type("the result", dtype)?.into())],
        )
    }

    fn call(
        mut self,
        beside: &Pointer,
        result: &str,
        dtype: DType,
        rank: usize,
    ) -> Result<Pointer> {
        let plan = self
            .builder
            .output(result, Some(dtype), Some(&vec![Dim::Any; rank]))?
            .build()?;
        Ok(beside
            .location()
            .call_with_gaps(&plan, &self.operands)?
            .swap_remove(0))
    }
}

/// Each of these is a call at the pointer's location, which returns at once, unless an operand is a result whose plan
/// does not declare its dtype and rank. Shapes that do not fit are an error of the result.
impl Pointer {
    /// The dtype and the axes, from its plan if it is a result that is not ready. This is for this project's
    /// bindings, and may change.
    #[doc(hidden)]
    pub fn layout(&self) -> Result<(DType, Vec<Dim>)> {
        self.check_tensor()?;
        let port = self
            .source
            .as_ref()
            .map(|(signature, index)| &signature.outputs[*index]);
        if let (None, Some((dtype, dims))) = (
            self.tensor(),
            port.and_then(|port| port.dtype.zip(port.shape.as_ref())),
        ) {
            // A name means nothing outside its plan.
            return Ok((
                dtype,
                heap::collect(dims.iter().map(|dim| {
                    if let Dim::Fixed(extent) = dim {
                        Dim::Fixed(*extent)
                    } else {
                        Dim::Any
                    }
                }))?,
            ));
        }
        if self.tensor().is_none() {
            self.wait(None)?;
        }
        match self.tensor() {
            Some(known) => Ok((
                known.dtype,
                heap::collect(known.shape.iter().map(|&extent| Dim::Fixed(extent)))?,
            )),
            None => bail!(Invalid, "{} is not a tensor", self.id),
        }
    }

    /// Arithmetic on two operands, which broadcast. At least one is a pointer. Tensors must be of one dtype, and a
    /// number takes that, except that a float makes integers float64.
    pub fn combine<'a>(
        operation: Arithmetic,
        left: impl Into<Operand<'a>>,
        right: impl Into<Operand<'a>>,
    ) -> Result<Self> {
        let operands = [left.into(), right.into()];
        let Some(beside) = operands.iter().find_map(|operand| {
            if let Operand::Pointer(pointer) = operand {
                Some(*pointer)
            } else {
                None
            }
        }) else {
            bail!(Invalid, "neither operand is a pointer");
        };
        let layout = |operand: Operand<'_>| match operand {
            Operand::Pointer(pointer) => pointer
                .layout()
                .map(|(dtype, dims)| (Some(dtype), dims.len())),
            Operand::Tensor(tensor) => Ok((Some(tensor.dtype()), tensor.ndim())),
            Operand::Number(_) => Ok((None, 0)),
        };
        let ((first, left), (second, right)) = (layout(operands[0])?, layout(operands[1])?);
        let given = match (first, second) {
            (Some(first), Some(second)) if first != second => bail!(
                Invalid,
                "the operands are {first} and {second}; cast one of them"
            ),
            _ => first.or(second).unwrap_or(DType::FLOAT64),
        };
        let (kind, rank) = match operation {
            Arithmetic::Add => ("Add", left.max(right)),
            Arithmetic::Subtract => ("Sub", left.max(right)),
            Arithmetic::Multiply => ("Mul", left.max(right)),
            Arithmetic::Divide => ("Div", left.max(right)),
            Arithmetic::Power => ("Pow", left.max(right)),
            Arithmetic::MatMul if left.min(right) == 0 => bail!(
                Invalid,
                "a matrix product needs operands of at least one axis"
            ),
            Arithmetic::MatMul => (
                "MatMul",
                left.max(right).max(2) - usize::from(left == 1) - usize::from(right == 1),
            ),
        };
        let has_float = operands
            .iter()
            .any(|operand| matches!(operand, Operand::Number(Scalar::Float(_))));
        let is_inexact = has_float || matches!(operation, Arithmetic::Divide | Arithmetic::Power);
        let dtype = if is_inexact && !is_float(given) {
            DType::FLOAT64
        } else {
            given
        };
        let (mut expression, work) = (Expression::new(kind)?, working(dtype)?);
        let mut widened = |operand, own: Option<DType>, rank| {
            let input = expression.input(operand, own.unwrap_or(dtype), rank)?;
            expression.cast(&input, work)
        };
        let (left, right) = (
            widened(operands[0], first, left)?,
            widened(operands[1], second, right)?,
        );
        let result = expression.op(kind, &[&left, &right], &[])?;
        let result = expression.cast(&result, dtype)?;
        expression.call(beside, &result, dtype, rank)
    }

    /// Reduces along these axes, or along all of them. `keep_axes` leaves each with an extent of 1.
    pub fn reduce(
        &self,
        reduction: Reduction,
        axes: Option<&[i32]>,
        keep_axes: bool,
    ) -> Result<Self> {
        let (given, dims) = self.layout()?;
        let mut chosen = vec![axes.is_none(); dims.len()];
        for &axis in axes.unwrap_or_default() {
            if std::mem::replace(&mut chosen[layout::axis(axis, dims.len())?], true) {
                bail!(
                    Invalid,
                    "the axes {:?} repeat one",
                    axes.unwrap_or_default()
                );
            }
        }
        let axes = Vec::from_iter(
            (0..)
                .zip(chosen)
                .filter_map(|(axis, is_chosen)| is_chosen.then_some(axis)),
        );
        let rank = if keep_axes {
            dims.len()
        } else {
            dims.len() - axes.len()
        };
        let (kind, dtype, work) = match (reduction, is_float(given)) {
            (Reduction::Sum, false) => ("ReduceSum", DType::INT64, DType::INT64),
            (Reduction::Mean, false) => ("ReduceSum", DType::FLOAT64, DType::FLOAT64),
            // Adding float32 in order would lose digits.
            (Reduction::Sum | Reduction::Mean, true) => ("ReduceSum", given, DType::FLOAT64),
            (Reduction::Max, _) => ("ReduceMax", given, working(given)?),
            (Reduction::Min, _) => ("ReduceMin", given, working(given)?),
        };
        let mut plan = Expression::new(kind)?;
        let (input, axes) = (plan.input(self, given, dims.len())?, plan.integers(axes)?);
        let attributes = [("keepdims", keep_axes.into()), ("noop_with_empty_axes", 1)];
        let along = |plan: &mut Expression<'_>, kind, value: &str| {
            plan.op(kind, &[value, &axes], &attributes)
        };
        let input = plan.cast(&input, work)?;
        let result = match (reduction, is_float(given)) {
            // ONNX Runtime adds integers as float64. The sums of 16-bit pieces stay exact in that.
            (Reduction::Sum, false) => {
                let (mut total, mut rest, mask, base) = (
                    plan.integer(0)?,
                    input,
                    plan.integer(0xffff)?,
                    plan.integer(1 << 16)?,
                );
                for shift in [0, 16, 32, 48] {
                    let (piece, weight) = (
                        plan.op("BitwiseAnd", &[&rest, &mask], &[])?,
                        plan.integer(1 << shift)?,
                    );
                    let (above, sum) = (
                        plan.op("Sub", &[&rest, &piece], &[])?,
                        along(&mut plan, kind, &piece)?,
                    );
                    let sum = plan.op("Mul", &[&sum, &weight], &[])?;
                    (total, rest) = (
                        plan.op("Add", &[&total, &sum], &[])?,
                        plan.op("Div", &[&above, &base], &[])?,
                    );
                }
                total
            }
            // Its own mean of nothing is 0.
            (Reduction::Mean, _) => {
                let (shape, sum) = (
                    plan.op("Shape", &[&input], &[])?,
                    along(&mut plan, kind, &input)?,
                );
                let extents = plan.op("Gather", &[&shape, &axes], &[])?;
                let extents = plan.cast(&extents, work)?;
                let count = plan.op("ReduceProd", &[&extents], &[("keepdims", 0)])?;
                plan.op("Div", &[&sum, &count], &[])?
            }
            // Its comparisons may pass over a NaN, and its sums do not.
            (Reduction::Max | Reduction::Min, true) => {
                let (size, found) = (
                    plan.op("Abs", &[&input], &[])?,
                    along(&mut plan, kind, &input)?,
                );
                let total = along(&mut plan, "ReduceSum", &size)?;
                let is_nan = plan.op("IsNaN", &[&total], &[])?;
                plan.op("Where", &[&is_nan, &total, &found], &[])?
            }
            _ => along(&mut plan, kind, &input)?,
        };
        let result = plan.cast(&result, dtype)?;
        plan.call(self, &result, dtype, rank)
    }

    /// As [`Tensor::slice`], into a new object.
    pub fn slice(&self, axis: i32, start: i64, stop: i64, step: i64) -> Result<Self> {
        let ((dtype, dims), mut expression) = (self.layout()?, Expression::new("Slice")?);
        if step == 0 {
            bail!(Invalid, "step is 0");
        }
        let mut input = expression.input(self, dtype, dims.len())?;
        let axes = expression.integers(vec![layout::axis(axis, dims.len())? as i64])?;
        // ONNX clamps the bounds of a backward slice otherwise than Python does.
        let mut bounds = [start, stop, step];
        if step < 0 {
            let (last, before) = (
                expression.integers(vec![-1])?,
                expression.integers(vec![i64::MIN])?,
            );
            input = expression.op("Slice", &[&input, &last, &before, &axes, &last], &[])?;
            bounds = [!start, !stop, step.saturating_neg()];
        }
        let [start, stop, step] = bounds.map(|bound| expression.input(bound, DType::INT64, 1));
        let result = expression.op("Slice", &[&input, &start?, &stop?, &axes, &step?], &[])?;
        expression.call(self, &result, dtype, dims.len())
    }

    /// As [`Tensor::select`], into a new object.
    pub fn select(&self, axis: i32, index: i64) -> Result<Self> {
        let ((dtype, dims), mut expression) = (self.layout()?, Expression::new("Gather")?);
        let axis = layout::axis(axis, dims.len())?;
        if let Dim::Fixed(extent) = dims[axis] {
            layout::position(index, axis, extent)?;
        }
        let (input, index) = (
            expression.input(self, dtype, dims.len())?,
            expression.input(index, DType::INT64, 0)?,
        );
        let result = expression.op("Gather", &[&input, &index], &[("axis", axis as i64)])?;
        expression.call(self, &result, dtype, dims.len() - 1)
    }

    /// As [`Tensor::transpose`], into a new object.
    pub fn transpose(&self, first: i32, second: i32) -> Result<Self> {
        let ((dtype, dims), mut expression) = (self.layout()?, Expression::new("Transpose")?);
        let mut order = Vec::from_iter(0..dims.len() as i64);
        order.swap(
            layout::axis(first, dims.len())?,
            layout::axis(second, dims.len())?,
        );
        let (input, result) = (
            expression.input(self, dtype, dims.len())?,
            expression.name(),
        );
        expression.builder.op(
            "Transpose",
            &[&input],
            &[&result],
            &[("perm", Attribute::Ints(&order))],
        )?;
        expression.call(self, &result, dtype, dims.len())
    }

    /// The elements in another dtype, by ONNX's rules.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        let ((given, dims), mut expression) = (self.layout()?, Expression::new("Cast")?);
        let input = expression.input(self, given, dims.len())?;
        let result = expression.cast(&input, dtype)?;
        expression.call(self, &result, dtype, dims.len())
    }
}
