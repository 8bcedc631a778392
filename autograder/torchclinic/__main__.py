from torchclinic.cli import main

main()
