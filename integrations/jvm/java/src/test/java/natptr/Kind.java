package natptr;

import java.lang.reflect.Method;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;

/** The ways in which Java comes to own memory. Each counts its frees in {@link Rust#frees}. */
enum Kind {
    /** A C function frees it, as after a preset's {@code allocate}. */
    NATIVE,
    /** A static method frees it, which {@code withDeallocator} finds. */
    CUSTOM,
    /** An object that implements {@code Deallocator} frees it. */
    LAMBDA,
    /** Rust allocated it, and has let go. */
    FROM_RUST;

    BytePointer allocate(long size) {
        switch (this) {
            case NATIVE:
                return allocateInto(new BytePointer(), size);
            case CUSTOM:
                return new Owned(Rust.trackedBytes(size), size).withStaticMethod();
            case LAMBDA:
                long address = Rust.trackedBytes(size);
                return new Owned(address, size).freedBy(() -> Rust.free(address));
            default:
                long handle = Rust.allocateTracked(size);
                BytePointer given = Rust.give(handle);
                Rust.forget(handle);
                return given;
        }
    }

    /** Makes the call that JavaCPP's generated code makes after a C++ {@code new}. */
    static BytePointer allocateInto(BytePointer pointer, long size) {
        long address = Rust.trackedBytes(size);
        try {
            Method init = Pointer.class.getDeclaredMethod("init", long.class, long.class, long.class, long.class);
            init.setAccessible(true);
            init.invoke(pointer, address, size, address, Rust.freeFunction());
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
        return pointer;
    }

    /** A pointer that starts without a deallocator, as a C function's result does. */
    public static final class Owned extends BytePointer {
        public Owned(Pointer other) {
            super(other);
        }

        Owned(long address, long size) {
            this.address = address;
            capacity(size);
        }

        Owned withStaticMethod() {
            return withDeallocator(this);
        }

        Owned freedBy(Runnable free) {
            return deallocator(free::run);
        }

        /** What JavaCPP's adapters would take for the address of a {@code shared_ptr}. */
        long ownerAddress() throws ReflectiveOperationException {
            Method getter = deallocator().getClass().getMethod("ownerAddress");
            getter.setAccessible(true);
            return (Long) getter.invoke(deallocator());
        }

        @Override
        public int sizeof() {
            return 1;
        }

        /** JavaCPP calls this a second time, with a null pointer. */
        static void deallocate(Owned pointer) {
            if (!pointer.isNull()) {
                Rust.free(pointer.address());
            }
        }
    }
}
