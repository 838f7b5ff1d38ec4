package acme;

import java.nio.ByteBuffer;
import java.nio.IntBuffer;
import org.bytedeco.javacpp.*;
import org.bytedeco.javacpp.annotation.*;

@Platform(include = "shop.h", compiler = "cpp17", define = {"SHARED_PTR_NAMESPACE std", "UNIQUE_PTR_NAMESPACE std"})
public class Shop {
    static { Loader.load(); }

    public static native int SHOP_CODE(int a, int b);
    public static native @MemberGetter int SHOP_PAGE();
    public static final int CODE = SHOP_CODE(1, 2) + 1, SHOP_PAGE = SHOP_PAGE();
    public static final String NAME = "the \"shop\"\n";
    public static final Item SAMPLE = new Item(CODE);

    public enum Grade {
        Poor((byte) -1), Fine((byte) 2);
        public final byte value;
        Grade(byte value) { this.value = value; }
    }

    @NoOffset public static class Item extends Pointer {
        public Item(Pointer other) { super(other); }
        public Item() { allocate(); }
        private native void allocate();
        public Item(int price) { allocate(price); }
        private native void allocate(int price);
        public Item(long size) { allocateArray(size); }
        private native void allocateArray(long size);
        public native int price(); public native Item price(int value);
        public native int marks(int index); public native Item marks(int index, int value);
        public native Item next(); public native Item next(Item value);
        public native @Cast("const char*") BytePointer note(); public native Item note(BytePointer value);
        public native @ByVal Item doubled();
    }

    public static class Gift extends Item {
        public Gift() { super((Pointer) null); allocate(); }
        private native void allocate();
    }

    public static class Window extends Pointer {
        public Window(IntPointer data) { allocate(data); }
        private native void allocate(@Const IntPointer data);
        public native int at(int index);
    }

    public static class Frame extends Pointer {
        public Frame() { allocate(); }
        private native void allocate();
        public native @ByRef Window window(); public native Frame window(Window value);
    }

    public static class Basket extends Pointer {
        public Basket() { allocate(); }
        private native void allocate();
        public native @ByRef Item first();
        public native void add(@SharedPtr Item item);
        public native int total();
    }

    public static class Clerk extends Pointer {
        public Clerk(Pointer other) { super(other); }
        public Clerk() { allocate(); }
        private native void allocate();
        @Virtual public native int discount(int price);
        @Virtual public native @StdString @Cast({"", "std::string"}) String greet(@StdString @Cast({"", "const std::string&"}) String name);
        @Virtual public native @ByVal Item wrap(@Const @ByRef Item item);
        public native int charge(int price);
        public native @StdString String welcome();
        public native int wrapped(int price);
    }

    public static class Shift extends Pointer {
        public Shift(Clerk clerk) { allocate(clerk); }
        private native void allocate(Clerk clerk);
        public native int charge(int price);
    }

    public static class Trainee extends Clerk {
        public Trainee() { super((Pointer) null); allocate(); }
        private native void allocate();
    }

    public static class Rule extends Pointer {
        public Rule() { allocate(); }
        private native void allocate();
        @Virtual(true) public native @Cast("bool") boolean allows(int price);
        public native int count(int end);
    }

    public static class Step extends FunctionPointer {
        public Step(Pointer other) { super(other); }
        protected Step() { allocate(); }
        private native void allocate();
        public native int call(int value);
    }

    /** No other test makes one of these, so a test can use up all its functions. */
    public static class ScarceStep extends FunctionPointer {
        protected ScarceStep() { allocate(); }
        private native void allocate();
        public native int call(int value);
    }

    public static class Visitor extends FunctionPointer {
        protected Visitor() { allocate(); }
        private native void allocate();
        public native @ByVal Item call(String name, @ByRef Item item, Grade grade);
    }

    public static class Borrower extends FunctionPointer {
        protected Borrower() { allocate(); }
        private native void allocate();
        public native void call(@SharedPtr @Cast({"", "std::shared_ptr<Item>"}) Item item);
    }

    public static class Till extends Pointer {
        public Till() { allocate(); }
        private native void allocate();
        public native Step step(); public native Till step(Step value);
        public native int ring(int value);
    }

    public static class Store extends Pointer {
        public Store() { allocate(); }
        private native void allocate();
        public native @MemberGetter @ByRef Till till();
    }

    public static native void open(@ByPtrPtr Store store);
    public static native void shut(@ByPtrPtr Store store);
    public static native void setHook(String name, Step step);
    public static native int runHook(String name);
    public static native @ByVal @Cast("Pair*") DoublePointer pair();
    public static native void shorten(@StdString @ByRef BytePointer text);
    public static native int alive();
    public static native int repeat(Step step, int count);
    public static native int repeat(ScarceStep step, int count);
    public static native int onThread(Step step);
    public static native Step negation();
    public static native int lend(@ByVal Borrower borrower);
    public static native int visit(@ByVal Visitor visitor);

    public static native @StdString String shout(@StdString String text);
    public static native @StdString BytePointer shout(@StdString BytePointer text);
    public static native String lookup(int key);
    public static native void append(@StdString @ByRef BytePointer text);
    public static native @StdU16String @AsUtf16 String wide(@StdU16String @AsUtf16 String text);
    public static native long sum(@StdVector int[] values);
    public static native long sum(@StdVector IntPointer values);
    public static native long sum(@StdVector IntBuffer values);
    public static native void fill(int[] values, int count);
    public static native void grow(@StdVector IntPointer values);
    public static native @StdVector double[] halves(int count);
    public static native int firstByte(ByteBuffer bytes);
    public static native Grade opposite(Grade grade);
    public static native void make(@ByPtrPtr Item item);
    public static native void destroy(@ByPtrPtr Item item);
    public static native void names(@Cast("const char**") PointerPointer table);
    public static native int consume(@UniquePtr Item item);
    public static native @SharedPtr Item share(int price);
    public static native int priceOf(@ByRef Item item);
    public static native int kind(Pointer any);
    public static native int kind(Item item);
    public static native int kind(Gift gift);
    public static native int kind(int number);
    public static native int kind(@Cast("long long") long number);
    public static native int kind(double number);
    public static native double label(Item item);
    public static native @Cast("bool") boolean label(Gift gift);
    public static native void fail(String text);
    public static native int hoard(long bytes);
    @NoException public static native Pointer take(long bytes);
    @NoException public static native void give(Pointer memory);
    public static native int withObject(@Raw Object object);
    public static native int limit(); public static native void limit(int value);

    public static int twice(int value) { return value > 0 ? 2 * value : 0; }
    public static int triangle(int end) { int sum = 0; for (int at = 0; at < end; at++) sum += at; return sum; }
}
