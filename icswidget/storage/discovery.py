from icswidget.discovery.dictionary import Unit as Unit
