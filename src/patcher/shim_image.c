/* The built shim as data of libreltap, which shim_loader.c loads if it finds no file. */
__asm__(".pushsection .rodata\n"
        ".globl shim_image, shim_image_end\n"
        ".hidden shim_image, shim_image_end\n"
        "shim_image: .incbin \"" SHIM_IMAGE "\"\n"
        "shim_image_end:\n"
        ".popsection");
