import java.lang.reflect.Field;
import java.util.stream.IntStream;
import sun.misc.Unsafe;

/** Listens while a running JVM frees native memory. The argument is the listener library. */
public class Release {
    private static native void start(long address, long length);

    private static native boolean stopAndHeard();

    public static void main(String[] arguments) throws ReflectiveOperationException {
        System.load(arguments[0]);
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Unsafe unsafe = (Unsafe) field.get(null);

        long length = 64 << 20;
        long block = unsafe.allocateMemory(length);
        start(block, length);
        IntStream.range(0, 100_000).parallel().forEach(i -> unsafe.putLong(block + 8L * i, i));
        System.gc();
        long total = IntStream.range(0, 100_000).mapToLong(i -> unsafe.getLong(block + 8L * i)).sum();
        unsafe.freeMemory(block);
        System.out.println("block " + total + (stopAndHeard() ? " heard" : " missed"));
    }
}
