//! Builds a function for the sum of the first squares, and runs it with LLVM's JIT.

use std::error::Error;

use natptr::ffi::NULL;
use natptr::prelude::*;
use ports::llvm::*;

type SumOfSquares = FunctionPointer<unsafe extern "C" fn(i64) -> i64>;

fn main() -> Result<(), Box<dyn Error>> {
    // SAFETY: the calls follow LLVM's documentation, and the built function has the type above.
    unsafe {
        LLVMLinkInMCJIT()?;
        LLVMInitializeNativeTarget()?;
        LLVMInitializeNativeAsmPrinter()?;

        let context = LLVMContextCreate()?;
        let module = LLVMModuleCreateWithNameInContext("squares", &context)?;
        let builder = LLVMCreateBuilderInContext(&context)?;
        let long = LLVMInt64TypeInContext(&context)?;
        let signature = LLVMFunctionType(&long, PointerPointer::new(1)?.put(0, &long)?, 1, 0)?;
        let function = LLVMAddFunction(&module, "sum_of_squares", &signature)?;
        let n = LLVMGetParam(&function, 0)?;

        let entry = LLVMAppendBasicBlockInContext(&context, &function, "entry")?;
        let done = LLVMAppendBasicBlockInContext(&context, &function, "done")?;
        let again = LLVMAppendBasicBlockInContext(&context, &function, "again")?;
        LLVMPositionBuilderAtEnd(&builder, &entry)?;
        let is_zero =
            LLVMBuildICmp(&builder, LLVMIntEQ, &n, &LLVMConstInt(&long, 0, 0)?, "is_zero")?;
        LLVMBuildCondBr(&builder, &is_zero, &done, &again)?;

        LLVMPositionBuilderAtEnd(&builder, &done)?;
        LLVMBuildRet(&builder, &n)?;

        LLVMPositionBuilderAtEnd(&builder, &again)?;
        let less = LLVMBuildSub(&builder, &n, &LLVMConstInt(&long, 1, 0)?, "less")?;
        let rest = LLVMBuildCall2(
            &builder,
            &signature,
            &function,
            PointerPointer::new(1)?.put(0, &less)?,
            1,
            "rest",
        )?;
        let square = LLVMBuildMul(&builder, &n, &n, "square")?;
        LLVMBuildRet(&builder, &LLVMBuildAdd(&builder, &square, &rest, "sum")?)?;

        let mut message = BytePointer::null();
        let mut engine = LLVMExecutionEngineRef::null();
        if LLVMVerifyModule(&module, LLVMPrintMessageAction, NULL)? != 0
            || LLVMCreateJITCompilerForModule(&mut engine, &module, 2, &mut message)? != 0
        {
            return Err(message.get_string()?.into());
        }
        let compiled =
            SumOfSquares::from_address(LLVMGetFunctionAddress(&engine, "sum_of_squares")? as usize);
        println!("{}(100) = {}", LLVMGetValueName(&function)?.get_string()?, compiled.call(100)?);

        LLVMDisposeBuilder(&builder)?;
        LLVMDisposeExecutionEngine(&engine)?;
        LLVMContextDispose(&context)?;
    }
    Ok(())
}
